// Package fabric keeps the engines in one swarm, for its overlay networks alone. No
// service is ever made in it.
//
// A manager of the swarm has power over every engine in it, so the choice of managers, and
// of a swarm that exists already, never rests on the word of a newcomer.
package fabric

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	// controlPatience outlasts an election among the swarm's managers, and its founding.
	controlPatience = 30 * time.Second
	controlPoll     = 100 * time.Millisecond
	// callTimeout is a little over the 20 s after which an engine gives up on its swarm.
	callTimeout = 25 * time.Second
	// askTimeout bounds a question that a swarm with a leader answers at once.
	askTimeout = 3 * time.Second
)

// Fabric is safe for concurrent use. A nil Fabric is that of a cluster without --overlay.
type Fabric struct {
	engines *roster.Roster
	store   *store.Store
	log     logrus.FieldLogger
	// lostAfter is how long a manager of the swarm may be away and keep its seat.
	lostAfter time.Duration
	// roleDeadline is how long a node that is well has to take up a role.
	roleDeadline time.Duration

	leadership leadership
	seating    seating
	handover   handover

	mu sync.Mutex
	// trouble says why the fabric cannot be used or mended, and troubles why a node is not in it.
	trouble  string
	troubles map[string]string // by node ID
	joins    map[string]*join  // the last of each node
	// unanswered has, by node ID, since when an engine has held up the founding.
	unanswered map[string]time.Time
	goroutines sync.WaitGroup
}

// New returns the fabric of a cluster. It changes nothing until Keep is called.
func New(engines *roster.Roster, shared *store.Store, log logrus.FieldLogger) *Fabric {
	return &Fabric{
		engines: engines, store: shared, log: log, lostAfter: time.Minute, roleDeadline: time.Minute, handover: newHandover(),
		troubles: map[string]string{}, joins: map[string]*join{}, unanswered: map[string]time.Time{},
	}
}

// Carries reports whether containers on e can join overlay networks.
func (f *Fabric) Carries(e *engine.Engine) bool {
	state := e.Status().Swarm
	return state.LocalNodeState == swarm.LocalNodeStateActive && (f == nil || f.store.Fabric().Members[e.ID] == state.NodeID)
}

// Describe says what part a node has in the fabric, or why it has none.
func (f *Fabric) Describe(e *engine.Engine) string {
	if f == nil {
		return ""
	}
	switch record := f.store.Fabric(); {
	case record.Managers[e.ID]:
		return "manager"
	case record.Members[e.ID] != "" && (f.store.Term() == nil || f.Carries(e)):
		if f.seating.isBarred(e) {
			return "member: " + cannotManage
		}
		return "member"
	}
	return "not joined: " + cmp.Or(f.joinTrouble(e), "it is about to")
}

// Trouble says why a node is not in the fabric. It is empty if it is, or is about to be.
func (f *Fabric) Trouble(e *engine.Engine) string {
	if f.Carries(e) {
		return ""
	}
	return f.joinTrouble(e)
}

func (f *Fabric) joinTrouble(e *engine.Engine) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.troubles[e.ID], f.trouble)
}

// Control returns an engine through which overlay networks can be made and removed. It waits
// while the fabric is being set up, or its managers elect a leader.
func (f *Fabric) Control(ctx context.Context) (*engine.Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, controlPatience)
	defer cancel()
	for {
		if !f.isForming() {
			if e, _ := f.findControl(ctx, f.store.Fabric()); e != nil {
				return e, nil
			}
		}
		select {
		case <-time.After(controlPoll):
		case <-ctx.Done():
			f.mu.Lock()
			defer f.mu.Unlock()
			return nil, fault.Unavailable("the overlay fabric is not working: %s; for a network on one node, name it NODE/NAME",
				cmp.Or(f.trouble, "none of its managers answers"))
		}
	}
}

// isForming reports whether a node that has been healthy for only a moment, or a cluster
// that has only just started, has yet to join. Containers placed now would all miss it.
func (f *Fabric) isForming() bool {
	const patience = 10 * time.Second
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.engines.Healthy(), func(e *engine.Engine) bool {
		return !f.Carries(e) && f.troubles[e.ID] == "" && time.Since(e.Status().Since) < patience
	})
}

// findControl returns a manager of the swarm that has a quorum, and what it says.
func (f *Fabric) findControl(ctx context.Context, record store.Fabric) (*engine.Engine, swarm.Swarm) {
	if f.Electing() {
		return nil, swarm.Swarm{}
	}
	if leader := f.leadership.get(); leader != nil && record.Managers[leader.ID] { // if it is lost, only it is held up
		described, err := ask[swarm.Swarm](ctx, leader, "/swarm")
		if err == nil && described.ID == record.ID {
			return leader, described
		}
		if err != nil && !engine.Refused(err) && ctx.Err() == nil {
			f.leadership.doubt()
			return nil, swarm.Swarm{}
		}
	}
	if e, described := f.firstToAnswer(ctx, slices.Sorted(maps.Keys(record.Managers)), record); e != nil {
		return e, described
	}
	return f.firstToAnswer(ctx, f.heirs(record), record)
}

func (f *Fabric) firstToAnswer(ctx context.Context, nodeIDs []string, record store.Fabric) (*engine.Engine, swarm.Swarm) {
	for _, id := range nodeIDs {
		if e := f.engines.ByID(id); e != nil && e.Healthy() {
			if described, err := ask[swarm.Swarm](ctx, e, "/swarm"); err == nil && described.ID == record.ID {
				return e, described
			}
		}
	}
	return nil, swarm.Swarm{}
}

func ask[T any](ctx context.Context, e *engine.Engine, path string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return engine.Decode[T](ctx, e, engine.Call{Path: path})
}

// complain records why the fabric is not well, and logs it if that is news.
func (f *Fabric) complain(trouble string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if trouble != "" && trouble != f.trouble {
		f.log.Warnf("The overlay fabric is not well: %s", trouble)
	}
	f.trouble = trouble
}

// excuse records why a node is not in the fabric, and logs it if that is news.
func (f *Fabric) excuse(e *engine.Engine, trouble string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if trouble == "" {
		delete(f.troubles, e.ID)
		return
	}
	if trouble != f.troubles[e.ID] {
		f.log.Warnf("Node %s gets no containers that need an overlay network: %s", e.Name(), trouble)
	}
	f.troubles[e.ID] = trouble
}
