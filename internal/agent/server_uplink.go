package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// managerWait is how long a container's call waits while no manager answers. It outlasts a manager's restart.
	managerWait = 10 * time.Second
	// headStart is how long one manager has to answer before the next is tried as well.
	headStart = 250 * time.Millisecond
)

var errNoManager = errors.New("gossip shows none")

// An uplink is an agent's way to the managers, for the calls of containers. It is safe for concurrent use.
type uplink struct {
	managers func() []discovery.Entry
	dial     func(ctx context.Context, id, addr string) (*tls.Conn, error)
	wait     time.Duration // managerWait, but for tests

	mu        sync.Mutex
	preferred string // the ID of the manager that last acted as the primary, or that answered when that one did not
}

func newUplink(managers func() []discovery.Entry, dial func(context.Context, string, string) (*tls.Conn, error)) *uplink {
	return &uplink{managers: managers, dial: dial, wait: managerWait}
}

func (u *uplink) close() {}

func (u *uplink) prefer(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.preferred = id
}

// candidates returns the managers in the order in which to try them.
func (u *uplink) candidates() []discovery.Entry {
	all := u.managers()
	u.mu.Lock()
	defer u.mu.Unlock()
	if i := slices.IndexFunc(all, func(m discovery.Entry) bool { return m.ID == u.preferred }); i > 0 {
		return slices.Concat(all[i:], all[:i])
	}
	return all
}

// An attempt is the outcome of a try to connect to one manager.
type attempt struct {
	manager discovery.Entry
	conn    *tls.Conn
	err     error
}

// connect returns a connection on which a manager awaits the calls that come through the socket at path. Attempts
// overlap, so that a silent manager costs only its head start. None carries any of the container's bytes, so no call
// can arrive twice.
func (u *uplink) connect(ctx context.Context, path string) (*tls.Conn, error) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithTimeout(ctx, u.wait)
	defer cancel()

	outcomes, underWay, cause := make(chan attempt), map[discovery.Entry]bool{}, errNoManager
	var round []discovery.Entry // those that are still to be tried before any is tried again
	for ctx.Err() == nil {
		if len(round) == 0 {
			round = slices.DeleteFunc(u.candidates(), func(m discovery.Entry) bool { return underWay[m] })
		}
		if len(round) > 0 {
			manager := round[0]
			round, underWay[manager] = round[1:], true
			attempts.Go(func() { u.try(ctx, manager, path, outcomes) })
			if errors.Is(cause, errNoManager) {
				cause = fmt.Errorf("the one at %s does not answer: check that this node can reach that port", manager.Addr)
			}
		}
		select {
		case outcome := <-outcomes:
			if outcome.err == nil {
				u.prefer(outcome.manager.ID)
				return outcome.conn, nil
			}
			delete(underWay, outcome.manager)
			if ctx.Err() == nil {
				cause = fmt.Errorf("the one at %s: %w", outcome.manager.Addr, outcome.err)
			}
			if len(round) == 0 && len(underWay) == 0 {
				pace.Pause(ctx, headStart)
			}
		case <-time.After(headStart):
		case <-ctx.Done():
		}
	}
	return nil, cause
}

// try reports one attempt, unless ctx ends first.
func (u *uplink) try(ctx context.Context, manager discovery.Entry, path string, outcomes chan<- attempt) {
	conn, err := u.dial(ctx, manager.ID, manager.Addr)
	if err == nil {
		if err = announce(ctx, conn, path); err != nil {
			tunnel.Abort(conn)
		}
	}
	select {
	case outcomes <- attempt{manager, conn, err}:
	case <-ctx.Done():
		if err == nil {
			tunnel.Abort(conn)
		}
	}
}
