package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	idLength = 12
	// clearingWait is how long a client waits for the originals to be removed. Deleting many files takes longer.
	clearingWait = 300 * time.Millisecond
)

// An Order asks for one move.
type Order struct {
	// Bundle has been examined and weighed, and is held at the gate.
	*Bundle
	To *view.Engine
	// Create makes a container's copy on the target.
	Create func(context.Context, *Container) (*view.Container, error)
	// Revise, if set, changes a volume's record along with its node.
	Revise func(*store.Home)
	// Progress, if set, is told how many bytes have been copied.
	Progress func(copied int64)
}

// meter says how far a move has come.
type meter struct {
	total  int64
	copied atomic.Int64
	ended  atomic.Bool
}

func endedMeter() *meter {
	m := &meter{}
	m.ended.Store(true)
	return m
}

// transfer is a move up to its commit.
type transfer struct {
	*Mover
	Order
	term    context.Context
	record  store.Move
	meter   *meter
	copies  map[*Container]*view.Container
	digests map[string]string // by the volume's name, or the engine's ID of the container
}

// Move carries out an order. Unless its error says otherwise, a move that fails leaves everything where it was.
func (m *Mover) Move(ctx context.Context, order Order) (err error) {
	t := &transfer{
		Mover: m, Order: order, term: m.Store.Raft.Term(), meter: &meter{total: order.Bytes()},
		record: store.Move{ID: engine.RandomID()[:idLength], From: order.From.ID, To: order.To.ID},
		copies: map[*Container]*view.Container{}, digests: map[string]string{},
	}
	if t.term == nil {
		return raftlog.ErrNotPrimary
	}
	defer func() { m.Metrics.Moved(t.meter.copied.Load(), err) }()
	clearing, err := m.Gate.Enter(ctx, []string{locality.Stopped(t.From), locality.Stopped(t.To)}, t.leftovers())
	if err != nil {
		return err
	}
	m.underWay.Store(t.record.ID, t.meter)
	err = t.run(ctx)
	t.meter.ended.Store(true)
	var verified time.Time
	if err == nil {
		verified = time.Now()
	}

	cleared := make(chan struct{})
	go func() {
		defer close(cleared)
		defer clearing.Release()
		defer m.underWay.Delete(t.record.ID)
		if !errors.Is(err, errUnsettled) {
			_ = m.clear(t.term, t.term, t.record.ID, verified) // What fails now is tried again by ClearUp.
		}
	}()
	select {
	case <-cleared:
	case <-time.After(clearingWait):
	}
	return err
}

var (
	// errUnsettled marks a failed call that may still take effect. Clearing up at once could overtake it.
	errUnsettled = errors.New("a call of the move may still take effect")
	// ErrUndecided marks a move whose switch may still take effect. The request must not go on with the originals.
	ErrUndecided = fmt.Errorf("the switch has failed: %w", errUnsettled)
)

func (t *transfer) leftovers() (subjects []string) {
	things := t.Things()
	for _, subject := range (Things{Containers: things.Containers, Volumes: things.Volumes}).Subjects() {
		subjects = append(subjects, locality.Leftovers(subject))
	}
	return subjects
}

func (t *transfer) run(ctx context.Context) error {
	for _, c := range t.Bundle.Containers {
		release, err := t.Rescheduler().Exclude(ctx, c.Container)
		if err != nil {
			return err
		}
		defer release()
		defer t.echoes.expect(c.ID)()
	}
	err := t.write(ctx, t.begin)
	if err == nil { // A replica goes by the record to keep the events of the next calls from its clients.
		err = t.Store.Raft.Spread(ctx)
	}
	if err == nil {
		err = t.whileAllIsWell(ctx, t.From, t.To, t.copy)
	}
	if err != nil {
		return fmt.Errorf("cannot move %s from node %s to node %s: %w", t.Bundle, t.From.Name(), t.To.Name(), err)
	}
	if err := t.write(ctx, t.commit); err != nil {
		return fault.Also(fmt.Errorf("%s may or may not have moved to node %s, and is whole either way: %w",
			t.Bundle, t.To.Name(), err), ErrUndecided)
	}
	t.announce(ctx)
	return nil
}

// write passes the record of each container and volume to edit, and stores them all at once.
func (t *transfer) write(ctx context.Context, edit func(*store.HomesChange) error) error {
	var change store.HomesChange
	for _, c := range t.Bundle.Containers {
		change.Homes = append(change.Homes, t.Store.Homes.Get(store.ContainerKind, c.ID))
	}
	names := slices.Sorted(slices.Values(t.Things().Volumes))
	for _, name := range names {
		unlock, err := t.Mover.Volumes.Lock(ctx, name)
		if err != nil {
			return err
		}
		defer unlock()
		if err := t.Mover.Volumes.DropLeftover(ctx, t.To.ID, name); err != nil { // It would be taken for the copy.
			return err
		}
		change.Homes = append(change.Homes, t.Mover.Volumes.Home(name))
	}
	if err := cmp.Or(edit(&change), t.Store.Raft.Verify(ctx, t.term)); err != nil {
		return err
	}
	defer t.Hidden.Sync()
	return t.Store.Homes.Change(t.term, change)
}

// begin is step 1.
func (t *transfer) begin(change *store.HomesChange) error {
	for i := range change.Homes {
		row, record := &change.Homes[i], t.record
		if row.Move != nil {
			return homes.Uncleared(t.Engines, t.describe(*row), row.Move)
		}
		if row.Move = &record; row.Kind == store.ContainerKind {
			record.RestartPolicy = t.Bundle.Containers[i].restartPolicy
		} else {
			row.Nodes = homes.With(row.Nodes, t.From.ID)
		}
	}
	return nil
}

// whileAllIsWell calls do with a context that ends if either node turns unhealthy, or this manager is deposed.
func (m *Mover) whileAllIsWell(ctx context.Context, from, to *view.Engine, do func(context.Context) error) error {
	term := m.Store.Raft.Term()
	if term == nil {
		return raftlog.ErrNotPrimary
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(term, func() { cancel(raftlog.ErrNotPrimary) })()
	ctx, releaseSource := from.WhileHealthy(ctx)
	defer releaseSource()
	ctx, releaseTarget := to.WhileHealthy(ctx)
	defer releaseTarget()
	err := do(ctx)
	if err != nil && ctx.Err() != nil { // An interrupted call does not say why it ended.
		return fault.Also(context.Cause(ctx), errUnsettled)
	}
	return err
}

// copy is step 2. Volumes are filled last, because an engine fills an empty one from the image of a new container.
func (t *transfer) copy(ctx context.Context) error {
	sourceTime := sync.OnceValues(func() (time.Time, error) { return timeOn(ctx, t.From) })
	if len(t.Bundle.Containers) > 0 {
		go sourceTime() //nolint:errcheck // An engine is slow to tell its time, so it is asked while the copies are made.
	}
	for _, c := range t.Bundle.Containers {
		if c.restartPolicy != "" {
			if err := t.setRestartPolicy(ctx, c.Container, `{"Name":"no"}`); err != nil {
				return err
			}
		}
	}
	for _, v := range t.Bundle.Volumes {
		if err := t.createVolume(ctx, v); err != nil {
			return fault.Also(err, agent.ErrTarget)
		}
	}
	for _, c := range t.Bundle.Containers {
		c.Past.Move = t.record.ID
		made, err := t.Create(ctx, c)
		if err != nil {
			return fault.Also(err, agent.ErrTarget)
		}
		t.copies[c] = made
		defer t.echoes.expect(made.ID)()
	}
	for _, c := range t.Bundle.Containers {
		now, err := sourceTime()
		if err != nil {
			return err
		}
		if t.digests[c.ID] = digestOf(c.Container, now); c.weight.Empty {
			continue
		}
		cargo := agent.Transfer{Cargo: agent.Cargo{Container: c.ID}, Into: agent.Cargo{Container: t.copies[c].ID}}
		cargo.SkipLogs = c.losesLogs
		if _, err := t.carry(ctx, cargo); err != nil {
			return err
		}
	}
	for _, v := range t.Bundle.Volumes {
		digest, err := t.carry(ctx, agent.Transfer{Cargo: agent.Cargo{Volume: v.Name}, Into: agent.Cargo{Volume: v.Name}})
		if t.digests[v.Name] = digest; err != nil {
			return err
		}
	}
	return t.verify(ctx)
}

func (t *transfer) createVolume(ctx context.Context, v *Volume) error {
	summary := gjson.Parse(v.Summary)
	labels, options := engine.StringMap(summary.Get("Labels")), engine.StringMap(summary.Get("Options"))
	labels[label.Move] = t.record.ID
	labels[label.VolumeCreated] = cmp.Or(labels[label.VolumeCreated], summary.Get("CreatedAt").Str)
	request := rawjson.Encode(volume.CreateOptions{Name: v.Name, Labels: labels, DriverOpts: options})
	call := engine.Call{Method: http.MethodPost, Path: "/volumes/create"}.WithJSON(request)
	answer, err := t.Mover.Volumes.Quietly(ctx, t.To, events.ActionCreate, v.Name, call)
	switch {
	case engine.OutcomeUnknown(err):
		return fault.Also(err, errUnsettled)
	case err == nil && engine.StringMap(gjson.GetBytes(answer, "Labels"))[label.Move] != t.record.ID:
		return fault.Conflict("it has a volume %s already", v.Name) // An engine answers with the one that it has.
	}
	return err
}

func (t *transfer) carry(ctx context.Context, cargo agent.Transfer) (digest string, err error) {
	cargo.From, cargo.To, cargo.Move = agentOf(t.From), agentOf(t.To), t.record.ID
	before := t.meter.copied.Load()
	return t.Agents.Carry(ctx, cargo, func(bytes int64) {
		if t.meter.copied.Store(before + bytes); t.Progress != nil {
			t.Progress(before + bytes)
		}
	})
}

// verify checks that nobody has gone round the manager to use an original or a copy. It also has the view show the
// copies as they are now.
func (t *transfer) verify(ctx context.Context) error {
	ours := map[string]bool{}
	for c, made := range t.copies {
		ours[c.ID], ours[made.ID] = true, true
	}
	err := fanout.Each([]*view.Engine{t.From, t.To}, 2, func(e *view.Engine) error {
		if len(t.Bundle.Volumes) == 0 {
			return e.Mirror.Refresh(ctx, slices.Collect(maps.Keys(ours))...)
		}
		return cmp.Or(e.Mirror.Relist(ctx), e.Mirror.RefreshResources(ctx, engine.Volume))
	})
	if err != nil {
		return err
	}
	for c, made := range t.copies {
		original := t.From.Mirror.Container(c.ID)
		if t.copies[c] = t.To.Mirror.Container(made.ID); original == nil || t.copies[c] == nil || t.copies[c].HasStarted() {
			return fault.Conflict("container %s was removed meanwhile, or its copy was started", c.Name)
		}
		if asCopied, err := isAsCopied(ctx, original, t.digests[c.ID]); !asCopied {
			return cmp.Or(err, fault.Conflict("container %s was started or written to meanwhile", c.Name))
		}
	}
	for i, v := range t.Bundle.Volumes {
		if i < len(t.Bundle.Volumes)-1 { // Its agent has only just checked the last.
			if asCopied, err := t.volumeIsAsCopied(ctx, t.From, v.Name, t.digests[v.Name]); !asCopied {
				return cmp.Or(err, fault.Conflict("volume %s was written to meanwhile", v.Name))
			}
		}
		for _, c := range slices.Concat(t.From.Mirror.Containers(), t.To.Mirror.Containers()) {
			if !ours[c.ID] && slices.Contains(c.Volumes, v.Name) && !t.Hidden.Hides(c) {
				return fault.Conflict("container %s has begun to use volume %s meanwhile", c.Name, v.Name)
			}
		}
	}
	return nil
}

// commit is step 3.
func (t *transfer) commit(change *store.HomesChange) error {
	for i := range change.Homes {
		row := &change.Homes[i]
		record := *row.Move
		if row.Move, record.Digest = &record, t.digests[row.Name]; row.Kind == store.ContainerKind {
			continue
		}
		row.Nodes = slices.DeleteFunc(homes.With(row.Nodes, t.To.ID), func(id string) bool { return id == t.From.ID })
		if t.Revise != nil {
			t.Revise(row)
		}
	}
	for c, made := range t.copies {
		if task, isTask := t.Store.Tasks.ByContainer(c.ID); isTask {
			change.Tasks = append(change.Tasks, reschedule.WithContainer(task, made))
		}
	}
	return nil
}

// announce tells those who follow the containers, the networks and the clients that the bundle has moved.
func (t *transfer) announce(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	for _, c := range t.Bundle.Containers {
		t.HandOver(c.Container, t.copies[c])
	}
	for _, v := range t.Bundle.Volumes {
		t.Events.Append(eventlog.AboutMove(t.From, t.To, string(engine.Volume), v.Name, v.Name))
	}
	for _, name := range t.Bundle.Networks {
		if need, _, err := t.Mover.Networks.Need(name); err == nil {
			_ = locality.Provide(ctx, []locality.Need{need}, t.To) // A container's start tries again, and says why it fails.
		}
	}
	t.Log.Infof("Moved %s from node %s to node %s", t.Bundle, t.From.Name(), t.To.Name())
}

// HandOver tells a container's followers, and the clients, that another has taken its place.
func (m *Mover) HandOver(from, to *view.Container) {
	m.Followers.Lead(from, to)
	m.Events.Append(eventlog.AboutMove(from.Engine, to.Engine, store.ContainerKind, to.PublicID(), to.Name))
}

// Carry gives the replacement of a task's container the files and logs of its original, which has stopped. Before it
// sends anything it calls begin. It does neither for a container that could not move unasked.
func (m *Mover) Carry(ctx context.Context, original, replacement *view.Container, begin func() error) (bool, error) {
	if replacement.Past() == nil || !m.Carries(replacement.Engine) {
		return false, nil
	}
	b := &Bundle{From: original.Engine, Containers: []*Container{{Container: original}}}
	if m.Examine(ctx, b); b.Unasked() == nil {
		m.Weigh(ctx, b, false)
	}
	if why := b.Unasked(); errdefs.IsUnavailable(why) { // They could move, but cannot be read now.
		return false, why
	} else if why != nil {
		m.Log.Infof("Container %s goes on without its files and logs, since %v", original.Name, why)
		return false, nil
	}
	if b.Containers[0].weight.Empty {
		return true, nil
	}
	if err := begin(); err != nil {
		return false, err
	}
	defer m.echoes.expect(original.ID)()
	defer m.echoes.expect(replacement.ID)()
	t := &transfer{Mover: m, Order: Order{Bundle: b, To: replacement.Engine}, meter: &meter{}}
	err := m.whileAllIsWell(ctx, t.From, t.To, func(ctx context.Context) error {
		cargo := agent.Transfer{Cargo: agent.Cargo{Container: original.ID}, Into: agent.Cargo{Container: replacement.ID}}
		_, err := t.carry(ctx, cargo)
		return err
	})
	m.Metrics.Moved(t.meter.copied.Load(), err)
	return err == nil, err
}
