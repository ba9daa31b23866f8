package view

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// A Mirror is the manager's copy of an engine's containers, images, volumes and networks. Its getters do no I/O.
// Its Refresh methods read the engine again, and return once the mirror shows all that was done before the call.
type Mirror struct {
	// IDs has the IDs of what has moved here.
	IDs present.IDs

	*core
	node *Engine // only for the Engine field of the objects that the mirror reads

	images        *collection[*Image]
	resources     map[engine.Kind]*collection[*Resource]
	swarmNetworks atomic.Pointer[[]*Resource] // those that swarm mode makes for itself, which resources leaves out
	bearers       *lru.Cache[string, string]  // by a passport's serial, the ID of the first container that had it
	feed          *feed
	wasRead       atomic.Bool
	behind        chan struct{} // signalled when a read has failed, to list again soon

	// The engine's lock guards the rest.
	containers map[string]*Container
	counts     Counts
	reads      []*read   // those that are under way
	changedAt  time.Time // on the engine's clock
	closed     bool
}

func newMirror(e *Engine) *Mirror {
	m := &Mirror{
		core: e.core, node: e, behind: make(chan struct{}, 1),
		resources: map[engine.Kind]*collection[*Resource]{}, containers: map[string]*Container{},
	}
	m.bearers, _ = lru.New[string, string](rememberedBearers) // fails only for a size below 1
	m.swarmNetworks.Store(new([]*Resource))
	m.feed = &feed{core: e.core, listed: make(chan listing, 1), shown: m.containers, untold: map[string]discrepancy{}}
	m.images = newCollection(m.listImages, func(was, is []*Image) { m.owner.ImagesChanged(was, is) })
	for _, kind := range []engine.Kind{engine.Volume, engine.Network} {
		m.resources[kind] = newCollection(
			func(ctx context.Context, was []*Resource) ([]*Resource, error) {
				return m.listResources(ctx, kind, was)
			},
			func(was, is []*Resource) { m.owner.ResourcesChanged(kind, was, is) },
		)
	}
	return m
}

// WasRead reports whether this process has read the engine in full. If not, the mirror is empty, incomplete or
// restored from a snapshot.
func (m *Mirror) WasRead() bool { return m.wasRead.Load() }

// ChangedAt returns the Time that a snapshot would have now. It is zero while the engine is Pending.
func (m *Mirror) ChangedAt() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.status.Load().State == Pending {
		return time.Time{}
	}
	return m.changedAt
}

// load reads all that the engine holds.
func (m *Mirror) load(ctx context.Context) error {
	// A container's summary has its networks' public IDs, so the networks are read first.
	for _, kind := range []engine.Kind{engine.Network, engine.Volume} {
		if err := m.RefreshResources(ctx, kind); err != nil {
			return err
		}
	}
	if err := m.relist(ctx, true); err != nil {
		return err
	}
	if err := m.RefreshImages(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changedAt = m.status.Load().theirNow()
	m.wasRead.Store(true)
	return nil
}

// noteChange is called for each change to the mirror, with m.mu held. Changes during a load do not count. If they
// did, a view that is mostly old could replace another manager's better one.
func (m *Mirror) noteChange() {
	if s := m.status.Load(); s.State == Healthy {
		m.changedAt = s.theirNow()
	}
}

// noteFailedRead brings the next listing forward, if err means that the mirror has missed something.
func (m *Mirror) noteFailedRead(err error) {
	if err != nil && !errdefs.IsNotFound(err) && !errors.Is(err, context.Canceled) {
		signal(m.behind)
	}
}

// close empties the mirror, and makes it ignore the reads that are still under way.
func (m *Mirror) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replace(Snapshot{Time: m.changedAt})
	m.closed = true
}

// collection mirrors a kind of object that is always listed whole.
type collection[T comparable] struct {
	list    lister[T]
	changed func(was, is []T)

	items   atomic.Pointer[[]T]
	reading *semaphore.Weighted // held during a read; unlike a mutex, it can be given up on
	readAt  tick                // when the last whole read began; guarded by reading
	// restored is set while the items come from a Snapshot. A listing must not reuse those, since another release may
	// have read them differently.
	restored atomic.Bool
}

// A lister reads a collection from the engine. It reuses the items in was that have not changed.
type lister[T any] func(ctx context.Context, was []T) ([]T, error)

func newCollection[T comparable](list lister[T], changed func(was, is []T)) *collection[T] {
	c := &collection[T]{list: list, changed: changed, reading: semaphore.NewWeighted(1)}
	c.items.Store(new([]T))
	return c
}

func (c *collection[T]) get() []T { return *c.items.Load() }

// refresh makes the collection show what was done before the call. All the callers that have to wait for one read
// share the next one.
func (c *collection[T]) refresh(ctx context.Context, m *Mirror) error {
	asked := m.now()
	if c.reading.Acquire(ctx, 1) != nil {
		return m.client.NoAnswer(context.Cause(ctx))
	}
	defer c.reading.Release(1)
	if c.readAt > asked {
		return nil
	}
	began := m.now()
	was := c.get()
	if c.restored.Load() {
		was = nil
	}
	is, err := c.list(ctx, was)
	if err != nil {
		return err
	}
	c.readAt = began

	m.mu.Lock()
	defer m.mu.Unlock()
	c.restored.Store(false)
	if !m.closed && c.set(is) {
		m.noteChange()
	}
	return nil
}

// restore replaces the items with those of a Snapshot. The caller holds the engine's lock.
func (c *collection[T]) restore(items []T) {
	c.restored.Store(true)
	c.set(items)
}

// set replaces the items, and reports whether they differ. The caller holds the engine's lock.
func (c *collection[T]) set(is []T) bool {
	was := c.get()
	if slices.Equal(was, is) {
		return false
	}
	c.items.Store(&is)
	c.changed(was, is)
	return true
}

// decodable returns a list entry without the fields that a client could not decode into an Entry. One such field
// would make the client reject the cluster's whole list.
func decodable[Entry any](entry gjson.Result) gjson.Result {
	decodes := func(object string) bool { return rawjson.Decode([]byte(object), new(Entry)) == nil }
	if !entry.IsObject() || decodes(entry.Raw) {
		return entry
	}
	var kept []string
	for key, value := range entry.ForEach {
		if field := key.Raw + ":" + value.Raw; decodes("{" + field + "}") {
			kept = append(kept, field)
		}
	}
	return gjson.Parse("{" + strings.Join(kept, ",") + "}")
}
