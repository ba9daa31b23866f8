package discovery

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// calmExchanges is how many exchanges in a row must bring no news to end a catching up.
	calmExchanges = 3
	// mourning is for how many paces a loss counts as recent.
	mourning = 30
)

// backlog keeps joins from choking gossip. memberlist retells every member that
// it learns of, even from a list that all the others have, a dozen times or
// more. That takes over a minute for 500, and news such as a suspect's denial
// queues with it. So a member drops the excess, and makes up for it by trading
// whole lists.
type backlog struct {
	list    *memberlist.Memberlist
	rumours *memberlist.TransmitLimitedQueue
	roster  *roster
	selfID  string
	pace    time.Duration
	dropped chan struct{} // capacity 1
}

func newBacklog(list *memberlist.Memberlist, r *roster, selfID string, pace time.Duration) (*backlog, error) {
	// memberlist neither bounds nor exports its queue. The tests hold this name to the library.
	field := reflect.ValueOf(list).Elem().FieldByName("broadcasts")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*memberlist.TransmitLimitedQueue]() {
		return nil, errors.New("this build's memberlist has no queue of broadcasts: build with the version in Shoal's go.mod")
	}
	return &backlog{
		list: list, rumours: (*memberlist.TransmitLimitedQueue)(field.UnsafePointer()),
		roster: r, selfID: selfID, pace: pace, dropped: make(chan struct{}, 1),
	}, nil
}

// trim bounds the rumours whenever the cluster grows, until ctx ends. It leaves
// room for one about each recent loss, since lists do not carry deaths.
func (b *backlog) trim(ctx context.Context) {
	var lost int
	var lastLoss time.Time
	for before := 0; ; {
		changed, size := b.roster.nextChange(), b.roster.size()
		if time.Since(lastLoss) > mourning*b.pace {
			lost = 0
		}
		if size < before {
			lost, lastLoss = lost+before-size, time.Now()
		} else if size > max(before, smallCluster) && b.rumours.NumQueued() > maxRumours+lost {
			b.rumours.Prune(maxRumours + lost) // the most retold go first
			select {
			case b.dropped <- struct{}{}:
			default:
			}
		}
		before = size
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// catchUp trades lists after rumours were dropped, as others have then likely
// dropped some that this member needs. It returns when ctx has ended.
func (b *backlog) catchUp(ctx context.Context) {
	var due <-chan time.Time // nil while caught up
	// The first trade is early: a restarted member may have dropped its denial of its own death.
	pause := b.pace
	for left := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-b.dropped:
			left = calmExchanges
		case <-due:
			due, pause = nil, catchUpPause(b.pace, b.roster.size())
			if learnt, err := b.learnFromAnyone(); learnt {
				left = calmExchanges
			} else if err == nil {
				left--
			}
		}
		if due == nil && left > 0 {
			due = time.After(pause/2 + rand.N(pause))
		}
	}
}

// learnFromAnyone reports whether a member picked at random knew of others.
func (b *backlog) learnFromAnyone() (learnt bool, err error) {
	others := slices.DeleteFunc(b.roster.livePeers(), func(p peer) bool { return p.ID == b.selfID })
	if len(others) == 0 {
		return false, nil
	}
	before := b.roster.size()
	err = exchange(b.list, others[rand.N(len(others))].Addr)
	return b.roster.size() > before, err
}
