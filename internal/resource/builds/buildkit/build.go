package buildkit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/images"
)

// solveLag is how far a Solve may trail the calls that were made along with it.
const solveLag = time.Second

// build is a Solve under way.
type build struct {
	request
	start  func() (Write, error)
	cancel context.CancelFunc      // ends start
	refuse context.CancelCauseFunc // ends the Solve

	lacking atomic.Pointer[images.Lacking] // set by start

	started sync.Once // sets write and err
	write   Write
	err     error
	ended   sync.Once
}

// newBuild returns a build that has not begun. Ctx is that of its Solve, which refuse ends.
func newBuild(ctx context.Context, refuse context.CancelCauseFunc, p Proxy, req request) *build {
	ctx, cancel := context.WithCancel(ctx)
	b := &build{request: req, cancel: cancel, refuse: refuse}
	b.start = func() (Write, error) {
		write, err := p.Begin(ctx, req.args, req.tags())
		if err == nil && !req.pulls {
			b.lacking.Store(new(p.Lacking()))
		}
		return write, err
	}
	return b
}

// allow ends the build if it names an image that its engine lacks.
func (b *build) allow(refs []string) error {
	lacking := b.lacking.Load()
	if lacking == nil {
		return nil
	}
	err := lacking.Check(refs...)
	if err != nil {
		b.refuse(err)
	}
	return err
}

// begin returns once the engine may read images for the build.
func (b *build) begin() error {
	b.started.Do(func() {
		if write, err := b.start(); err != nil {
			b.err = err
		} else {
			b.write = write
		}
	})
	return b.err
}

// settle keeps the build from beginning any more, and returns its write if it has begun.
func (b *build) settle() Write {
	b.cancel()
	b.started.Do(func() {})
	return b.write
}

// end may be called more than once.
func (b *build) end() {
	if write := b.settle(); write != nil {
		b.ended.Do(write.End)
	}
}

// roll holds the builds of one connection, by their refs.
type roll struct {
	mu      sync.Mutex
	builds  map[string]*build
	entered chan struct{} // closed and replaced at each entry
}

func newRoll() *roll {
	return &roll{builds: map[string]*build{}, entered: make(chan struct{})}
}

func (r *roll) enter(b *build) (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.builds[b.ref] = b
	close(r.entered)
	r.entered = make(chan struct{})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.builds, b.ref)
	}
}

// await returns a build, or nil if it is over or another connection's.
func (r *roll) await(ctx context.Context, ref string) *build {
	ctx, cancel := context.WithTimeout(ctx, solveLag)
	defer cancel()
	for {
		r.mu.Lock()
		b, entered := r.builds[ref], r.entered
		r.mu.Unlock()
		if b != nil {
			return b
		}
		select {
		case <-entered:
		case <-ctx.Done():
			return nil
		}
	}
}
