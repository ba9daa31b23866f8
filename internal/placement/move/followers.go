package move

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Followers are the clients that are attached to containers which may move, or wait for them. It is safe for
// concurrent use, and its zero value has none.
type Followers struct {
	mu   sync.Mutex
	byID locality.Tally[string, *Follower] // by the engine's ID
}

// A Follower is one such client.
type Follower struct {
	// Moves gets each move of the container. Nothing can start the container until the Arrival is done.
	Moves <-chan Arrival
	// Started is closed when the container is about to run, or is seen to.
	Started <-chan struct{}

	id      string      // guarded by Followers.mu
	hasRun  atomic.Bool // on its present node
	moves   chan Arrival
	started func()
	left    chan struct{}
}

// SawStart reports whether the container has started since it last moved, while the follower followed it.
func (f *Follower) SawStart() bool { return f.hasRun.Load() }

// An Arrival tells a follower of a move.
type Arrival struct {
	From, To *view.Container
	Done     func()
}

// Follow is called while the container is held at the gate. The caller must call leave.
func (s *Followers) Follow(c *view.Container) (_ *Follower, leave func()) {
	moves, started := make(chan Arrival), make(chan struct{})
	f := &Follower{
		Moves: moves, Started: started,
		id: c.ID, moves: moves, started: sync.OnceFunc(func() { close(started) }), left: make(chan struct{}),
	}
	s.mu.Lock()
	s.byID.Add(c.ID, f, +1)
	s.mu.Unlock()
	if now := c.Engine.Mirror.Container(c.ID); now != nil && now.State.Running() { // It may have started just now.
		s.Starting(now)
	}
	return f, sync.OnceFunc(func() {
		close(f.left)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.byID.Add(f.id, f, -1)
	})
}

// Lead returns once a container's followers have gone over to its copy.
func (s *Followers) Lead(from, to *view.Container) {
	s.mu.Lock()
	followers := slices.Collect(maps.Keys(s.byID[from.ID]))
	for _, f := range followers {
		s.byID.Add(f.id, f, -1)
		s.byID.Add(to.ID, f, +1)
		f.id = to.ID
		f.hasRun.Store(false)
	}
	s.mu.Unlock()
	for _, f := range followers {
		done := make(chan struct{})
		select {
		case f.moves <- Arrival{from, to, func() { close(done) }}:
			<-done
		case <-f.left:
		case <-time.After(followTimeout):
		}
	}
}

// followTimeout keeps a client that reads nothing from holding up a move.
const followTimeout = 10 * time.Second

// Starting tells a container's followers that it runs. It does not block.
func (s *Followers) Starting(c *view.Container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.byID[c.ID] {
		f.hasRun.Store(true)
		f.started()
	}
}
