package view

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	concurrentInspects = 4
	// inspectTimeout bounds one inspect. An inspect waits for the container's lock, which an engine holds while the
	// container starts or stops, and sometimes never releases.
	inspectTimeout = 15 * time.Second
	// maxListedIDs is how many containers are asked for by ID. For more, a full
	// listing is cheaper than the filter.
	maxListedIDs = 64
	// Each listing looks at the 1/auditRounds of the containers that were read longest ago, and inspects those that have
	// not been inspected for auditAge.
	auditAge    = 10 * time.Minute
	auditRounds = 32
)

// Counts are the numbers of an engine's containers.
type Counts struct{ Running, Paused, Stopped int }

// Total is the number of containers in any state.
func (c Counts) Total() int { return c.Running + c.Paused + c.Stopped }

// Counts counts the engine's containers.
func (m *Mirror) Counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.counts
}

// add adds n to the count that a container belongs to. The container may be nil.
func (c *Counts) add(container *Container, n int) {
	switch {
	case container == nil:
	case container.State.Status == "paused":
		c.Paused += n
	case container.State.Running():
		c.Running += n
	default:
		c.Stopped += n
	}
}

// Relist brings all containers up to date.
func (m *Mirror) Relist(ctx context.Context) error { return m.relist(ctx, false) }

// Forget drops containers that are known to have been removed.
func (m *Mirror) Forget(ids ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	removal := &read{began: m.now()}
	for _, id := range ids {
		m.apply(removal, id, nil)
	}
}

// Republish reports a container to the owner again, unchanged. The report is ordered with those of real changes.
func (m *Mirror) Republish(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.containers[id]; c != nil {
		m.owner.ContainerChanged(c, c)
	}
}

// Refresh reads containers again, so that the mirror shows what was done to
// them before the call.
func (m *Mirror) Refresh(ctx context.Context, ids ...string) error {
	return m.refresh(ctx, ids, inspectTimeout)
}

// refresh is Refresh with the timeout of each inspect.
func (m *Mirror) refresh(ctx context.Context, ids []string, timeout time.Duration) (err error) {
	if len(ids) == 0 {
		return nil
	}
	read := m.beginRead(ids, "")
	found := map[string]*Container{}
	defer func() {
		if again := m.finishRead(read, found); err == nil {
			err = m.refresh(ctx, again, timeout)
		}
	}()

	// An inspect waits for a change that is under way, and the list does not. With the inspect first, both show the
	// outcome of that change.
	inspected, err := m.inspectEach(ctx, ids, concurrentInspects, timeout)
	if err != nil {
		return err
	}
	listed, err := m.list(ctx, ids)
	if err != nil {
		return err
	}
	for i, id := range ids {
		found[id] = nil
		if summary, ok := listed[id]; ok {
			found[id] = m.newContainer(decodable[container.Summary](summary), inspected[i], read.began)
		}
	}
	return nil
}

// relist lists all containers, and inspects those that look changed. With inspectAll it inspects the others too,
// which finds changed limits: the list does not show those.
func (m *Mirror) relist(ctx context.Context, inspectAll bool) (err error) {
	read := m.beginRead(nil, "")
	found := map[string]*Container{}
	defer func() {
		if again := m.finishRead(read, found); err == nil {
			err = m.Refresh(ctx, again...)
		}
		if err == nil {
			m.feed.noteListing(read.began)
		}
	}()

	known := m.known()
	listed, err := m.list(ctx, nil)
	if err != nil {
		return err
	}
	var changed []string
	var unchanged []*Container
	for id, summary := range listed {
		if was := known[id]; inspectAll || was == nil || was.checksum != m.checksum(summary) {
			changed = append(changed, id)
		} else {
			unchanged = append(unchanged, was)
		}
	}
	changed = append(changed, longestUnread(unchanged)...)
	oldestFirst(changed, listed)
	inspected, err := m.inspectEach(ctx, changed, m.pool.listingWidth(len(changed)), inspectTimeout)
	if err != nil {
		return err
	}
	for i, id := range changed {
		found[id] = m.newContainer(decodable[container.Summary](listed[id]), inspected[i], read.began)
	}
	for id := range known {
		if _, ok := listed[id]; !ok {
			found[id] = nil
		}
	}
	return nil
}

// oldestFirst sorts IDs by when their containers were made, so that of two with one passport the first is believed.
func oldestFirst(ids []string, listed map[string]gjson.Result) {
	created := make(map[string]int64, len(ids))
	for _, id := range ids {
		created[id] = listed[id].Get("Created").Int()
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(created[a], created[b]) })
}

// longestUnread picks the containers that a listing inspects although they look unchanged, in case the event of a
// `docker update` was lost.
func longestUnread(containers []*Container) []string {
	slices.SortFunc(containers, func(a, b *Container) int { return cmp.Compare(a.readAt, b.readAt) })
	var ids []string
	for _, c := range containers[:(len(containers)+auditRounds-1)/auditRounds] {
		if time.Since(c.inspectedAt) > auditAge {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// list returns by ID the summaries of the given containers, and maybe of
// others. With no IDs it returns all.
func (m *Mirror) list(ctx context.Context, ids []string) (map[string]gjson.Result, error) {
	query := url.Values{"all": {"1"}}
	if len(ids) > 0 && len(ids) <= maxListedIDs {
		query.Set("filters", rawjson.Encode(map[string][]string{"id": ids}))
	}
	listed, err := m.client.ListByID(ctx, engine.Call{Path: "/containers/json", Query: query})
	m.noteFailedRead(err)
	return listed, err
}

// inspects has the details of containers, in the order of their IDs in the call.
type inspects []*engine.ContainerDetails

// inspectEach inspects width containers at a time. The details are nil for a container that is gone, and for
// one whose inspect is refused, empty or too slow.
func (m *Mirror) inspectEach(ctx context.Context, ids []string, width int, timeout time.Duration) (inspects, error) {
	all, err := fanout.Map(ids, width, func(id string) (*engine.ContainerDetails, error) {
		limited, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		call := engine.Call{Path: "/containers/" + id + "/json"}
		inspected, err := engine.Decode[*engine.ContainerDetails](limited, m.client, call)
		m.noteFailedRead(err)
		empty := err == nil && inspected != nil && inspected.State.Status == ""
		if empty || engine.Refused(err) || errdefs.IsDeadlineExceeded(err) && ctx.Err() == nil {
			return nil, nil
		}
		return inspected, err
	})
	return all, firstOf(err)
}

// firstOf picks one of the many errors that a failing engine causes at once.
func firstOf(err error) error {
	if noAnswer, ok := errors.AsType[*engine.NoAnswerError](err); ok {
		return noAnswer
	}
	return err
}

// Container returns the engine's container with an ID, or nil.
func (m *Mirror) Container(id string) *Container {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.containers[id]
}

// Containers returns the engine's containers, in no order.
func (m *Mirror) Containers() []*Container { return slices.Collect(maps.Values(m.known())) }

func (m *Mirror) known() map[string]*Container {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.containers)
}
