package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	concurrentInspects = 4
	// inspectPatience bounds one inspect. An engine holds a container's lock
	// while it starts or stops, and at times for ever.
	inspectPatience = 15 * time.Second
	// maxListedIDs is how many containers are asked for by ID. For more, a full
	// listing is cheaper than the filter.
	maxListedIDs = 64
	// A container that has not been inspected for auditAge is due, and a listing
	// takes on the due ones among one auditRounds-th of all.
	auditAge    = 10 * time.Minute
	auditRounds = 32
)

// Counts are the numbers of an engine's containers.
type Counts struct{ Running, Paused, Stopped int }

// Total is the number of containers in any state.
func (c Counts) Total() int { return c.Running + c.Paused + c.Stopped }

// Counts counts the engine's containers.
func (e *Engine) Counts() Counts {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.counts
}

// add counts a container, which may be nil, n more times.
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
func (e *Engine) Relist(ctx context.Context) error { return e.relistContainers(ctx, inspectChanged) }

// Forget drops containers that are known to have been removed.
func (e *Engine) Forget(ids ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	removal := &read{began: e.reads.now()}
	for _, id := range ids {
		e.apply(removal, id, nil)
	}
}

// Retell tells the owner of a container again, in order with the engine's own news of it.
func (e *Engine) Retell(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.containers[id]; c != nil {
		e.owner.ContainerChanged(c, c)
	}
}

// Refresh reads containers again, so that the mirror shows what was done to
// them before the call.
func (e *Engine) Refresh(ctx context.Context, ids ...string) error {
	return e.refresh(ctx, ids, inspectPatience)
}

func (e *Engine) refresh(ctx context.Context, ids []string, patience time.Duration) (err error) {
	if len(ids) == 0 {
		return nil
	}
	read := e.beginRead(ids)
	found := map[string]*Container{}
	defer func() {
		if again := e.finishRead(read, found); err == nil {
			err = e.refresh(ctx, again, patience)
		}
	}()

	// Inspect waits for a change in progress and the list does not, so in this
	// order both show its outcome.
	inspected, err := e.inspectEach(ctx, ids, concurrentInspects, patience)
	if err != nil {
		return err
	}
	listed, err := e.list(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		found[id] = nil
		if summary, ok := listed[id]; ok {
			found[id] = e.newContainer(decodable[container.Summary](summary), inspected[id], read.began)
		}
	}
	return nil
}

type relistMode bool

const (
	inspectChanged relistMode = false
	inspectAll     relistMode = true // limits change without a trace in the list
)

func (e *Engine) relistContainers(ctx context.Context, mode relistMode) (err error) {
	read := e.beginRead(nil)
	found := map[string]*Container{}
	defer func() {
		if again := e.finishRead(read, found); err == nil {
			err = e.Refresh(ctx, again...)
		}
		if err == nil {
			e.noteListing(read.began)
		}
	}()

	known := e.known()
	listed, err := e.list(ctx, nil)
	if err != nil {
		return err
	}
	var changed []string
	var unchanged []*Container
	for id, summary := range listed {
		if was := known[id]; mode == inspectAll || was == nil || was.checksum != e.checksum(summary) {
			changed = append(changed, id)
		} else {
			unchanged = append(unchanged, was)
		}
	}
	changed = append(changed, longestUnread(unchanged)...)
	inspected, err := e.inspectEach(ctx, changed, e.pool.listingWidth(len(changed)), inspectPatience)
	if err != nil {
		return err
	}
	for _, id := range changed {
		found[id] = e.newContainer(decodable[container.Summary](listed[id]), inspected[id], read.began)
	}
	for id := range known {
		if _, ok := listed[id]; !ok {
			found[id] = nil
		}
	}
	return nil
}

// longestUnread picks the share of containers that a listing inspects although
// they look the same, in case the event of an update was lost.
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
func (e *Engine) list(ctx context.Context, ids []string) (map[string]gjson.Result, error) {
	query := url.Values{"all": {"1"}}
	if len(ids) > 0 && len(ids) <= maxListedIDs {
		query.Set("filters", rawjson.Encode(map[string][]string{"id": ids}))
	}
	listed, err := e.ListByID(ctx, Call{Path: "/containers/json", Query: query})
	e.noteFailedRead(err)
	return listed, err
}

// ListByID makes a call that lists objects, and returns them by their "Id".
// It drops one whose ID is malformed, and so could pass for another's name.
func (e *Engine) ListByID(ctx context.Context, call Call) (map[string]gjson.Result, error) {
	list, err := e.FetchJSON(ctx, call)
	if err != nil {
		return nil, err
	}
	if !list.IsArray() {
		return nil, e.noAnswer(fmt.Errorf("%s is not a JSON array", call.Path))
	}
	byID := map[string]gjson.Result{}
	for _, object := range list.ForEach {
		if id := object.Get("Id").Str; IsID(strings.TrimPrefix(id, "sha256:")) {
			byID[id] = object
		}
	}
	return byID, nil
}

// inspectEach returns the details of the containers by ID. It leaves out those
// that are gone, and those that the engine is unable to tell of.
func (e *Engine) inspectEach(ctx context.Context, ids []string, width int, patience time.Duration) (map[string]*details, error) {
	all, err := fanout.Map(ids, width, func(id string) (*details, error) {
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		inspected, err := Decode[*details](limited, e, Call{Path: "/containers/" + id + "/json"})
		e.noteFailedRead(err)
		empty := err == nil && inspected != nil && inspected.State.Status == ""
		if empty || Refused(err) || errdefs.IsDeadlineExceeded(err) && ctx.Err() == nil {
			return nil, nil
		}
		return inspected, err
	})
	if err != nil {
		return nil, firstOf(err)
	}
	byID := make(map[string]*details, len(ids))
	for i, id := range ids {
		byID[id] = all[i]
	}
	return byID, nil
}

// firstOf picks one of the many errors that a failing engine causes at once.
func firstOf(err error) error {
	if quiet, ok := errors.AsType[*silence](err); ok {
		return quiet
	}
	return err
}

// hasRead reports whether container id has been read after since.
func (e *Engine) hasRead(id string, since ticket) bool {
	current := e.Container(id)
	return current != nil && current.readAt > since
}

// awaitRead waits for a read that is wanted, if one is under way.
func (e *Engine) awaitRead(ctx context.Context, wanted func(*read) bool) {
	e.mu.Lock()
	pending := e.reads.underWay(wanted)
	e.mu.Unlock()
	if pending != nil {
		select {
		case <-pending.done:
		case <-ctx.Done():
		}
	}
}

// Container returns the engine's container with an ID, or nil.
func (e *Engine) Container(id string) *Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.containers[id]
}

// Containers returns the engine's containers, in no order.
func (e *Engine) Containers() []*Container { return slices.Collect(maps.Values(e.known())) }

func (e *Engine) known() map[string]*Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.containers)
}

func (e *Engine) beginRead(ids []string) *read {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.reads.begin(slices.Clone(ids))
}

// finishRead applies what was found, where nil stands for a removed container.
// It returns the containers that must be read again instead.
func (e *Engine) finishRead(finished *read, found map[string]*Container) (again []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, container := range found {
		if finished.mayBeOlder(id, e.containers[id], container) {
			again = append(again, id)
		} else {
			e.apply(finished, id, container)
		}
	}
	e.reads.finish(finished)
	return again
}

// apply changes the mirror. The caller holds e.mu.
func (e *Engine) apply(by *read, id string, is *Container) {
	was := e.containers[id]
	if !e.reads.accept(by, id) || was == is || e.cleared() {
		return
	}
	if is == nil {
		delete(e.containers, id)
	} else {
		e.containers[is.ID] = is
	}
	if differ(was, is) {
		e.reads.noteNews(by, id)
	}
	e.counts.add(was, -1)
	e.counts.add(is, +1)
	e.noteChange()
	e.noteReading(id, was, is)
	e.owner.ContainerChanged(was, is)
}
