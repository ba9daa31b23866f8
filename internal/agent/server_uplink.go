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
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// managerWait is how long a container's call waits while no manager answers. It outlasts a manager's restart.
	managerWait = 10 * time.Second
	// headStart is how long one manager has to answer before the next is tried as well.
	headStart = 250 * time.Millisecond
	// spareLife is how long a connection that was dialled ahead is kept. It is well within pathTimeout.
	spareLife = 20 * time.Second
	// lossInterval is how often a connection's manager is looked for in gossip.
	lossInterval = time.Second
)

var (
	errNoManager  = errors.New("gossip shows none")
	errOldManager = errors.New("it is too old for the sockets of containers: upgrade it")
)

// An uplink is an agent's way to the managers, for the calls of containers. It is safe for concurrent use.
type uplink struct {
	managers func() []discovery.Entry
	cert     tls.Certificate
	state    *savedState
	spare    chan attempt  // is offered a connection that was dialled ahead of need
	used     chan struct{} // has room for one note that a call has been connected
	wait     time.Duration // managerWait, but for tests

	mu        sync.Mutex
	preferred string // the ID of the manager that last acted as the primary, or that answered when that one did not
}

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
func (u *uplink) connect(ctx context.Context, path string) attempt {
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
				select {
				case u.used <- struct{}{}:
				default:
				}
				return outcome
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
	return attempt{err: cause}
}

// try reports one attempt, unless ctx ends first.
func (u *uplink) try(ctx context.Context, manager discovery.Entry, path string, outcomes chan<- attempt) {
	var a attempt
	select {
	case a = <-u.spare:
		if a.manager != manager || announce(ctx, a.conn, path) != nil {
			tunnel.Abort(a.conn)
			a.conn = nil
		}
	default:
	}
	if a.conn == nil {
		if a = u.dial(ctx, manager); a.err == nil {
			a.err = announce(ctx, a.conn, path)
		}
	}
	select {
	case outcomes <- a:
		if a.err == nil {
			return
		}
	case <-ctx.Done():
	}
	if a.conn != nil {
		tunnel.Abort(a.conn)
	}
}

// dial connects to a member, and has it prove that it is a manager, which any member can claim in gossip.
func (u *uplink) dial(ctx context.Context, manager discovery.Entry) attempt {
	conn, err := dialNode(ctx, manager.ID, manager.Addr, socketProtocol, []tls.Certificate{u.cert})
	if isAlert(err, alertNoApplicationProtocol) {
		err = errOldManager
	}
	if err == nil {
		if err = identity.VerifyManager(conn.ConnectionState().PeerCertificates, u.state.trust().ca()); err == nil {
			return attempt{manager: manager, conn: conn}
		}
		_ = conn.Close()
	}
	return attempt{manager: manager, err: err}
}

// dialAhead offers one spare connection after each call, until ctx ends. So a series of calls does not wait for TLS
// handshakes, which take longer than most calls do, while thousands of quiet nodes cost a manager nothing.
func (u *uplink) dialAhead(ctx context.Context) {
	for {
		select {
		case <-u.used:
			u.offerSpare(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// offerSpare dials the preferred manager, and returns when a call has taken the connection or it has grown stale.
func (u *uplink) offerSpare(ctx context.Context) {
	replaced, spare := u.state.trust().replaced, attempt{err: errNoManager}
	if managers := u.candidates(); len(managers) > 0 {
		spare = u.dial(ctx, managers[0])
	}
	if spare.err != nil {
		return
	}
	select {
	case u.spare <- spare:
		return
	case <-time.After(spareLife):
	case <-replaced:
	case <-ctx.Done():
	}
	_ = spare.conn.Close()
}

// awaitLoss returns when ctx ends, or a manager's host is down or cut off. TCP would take minutes to notice that, while
// a proxy waits for events that never come. Gossip alone is no proof: any member can report another as gone.
func (u *uplink) awaitLoss(ctx context.Context, manager discovery.Entry) {
	for pace.Pause(ctx, lossInterval) {
		if !slices.Contains(u.managers(), manager) && !HostAnswers(ctx, manager.Addr, QuickProbes) {
			return
		}
	}
}
