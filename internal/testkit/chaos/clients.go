package chaos

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	clientCount = 8
	// So many names, at two to four eighths of a node each, are more than the nodes can hold.
	nameCount = 24

	callTimeout = 10 * time.Second
	listTimeout = 4 * time.Second // outlasts a manager's wait for a primary

	// memoryLabel repeats a container's limit, which events leave out.
	memoryLabel = "chaos.memory"
	// residentPrefix begins the names of the containers that clients leave alone.
	residentPrefix = "resident-"
)

// policy is what a container asks for when its node fails.
type policy int

const (
	plain policy = iota
	rescheduled
	fenced
)

// A user is one client. It makes one call at a time, each through any manager.
type user struct {
	*cluster
	record *recorder
	random random
}

// work makes random calls until stop ends.
func (u user) work(ctx, stop context.Context) {
	u.repeat(stop, []Verb{Create, Create, Create, Create, Create, Start, Stop, Rename, Remove, Remove}, func(verb Verb) {
		if verb == Create {
			u.createAny(ctx)
		} else if c, ok := u.choose(ctx, isService); ok {
			u.change(ctx, verb, asListed(c))
		}
	})
}

// repeat lets the last call finish, so that its outcome is known.
func (u user) repeat(stop context.Context, verbs []Verb, do func(Verb)) {
	for pace.Pause(stop, u.random.seconds(0.1, 0.9)) {
		do(pick(u.random, verbs))
	}
}

func (u user) anyName() string { return fmt.Sprintf("c%02d", u.random.IntN(nameCount)) }

func (u user) createAny(ctx context.Context) {
	const mebibyte = 1 << 20
	name, memory := u.anyName(), u.nodes[0].memory/8/mebibyte*mebibyte*int64(2+u.random.IntN(3))
	if u.create(ctx, name, pick(u.random, []policy{plain, rescheduled, fenced}), memory) && u.random.IntN(5) > 0 {
		u.change(ctx, Start, Container{Name: name})
	}
}

func (u user) create(ctx context.Context, name string, p policy, memory int64, volumes ...string) (acknowledged bool) {
	config := &container.Config{
		Image: lab.Image, Cmd: []string{"sleep", "86400"}, StopSignal: "SIGKILL",
		Labels: map[string]string{memoryLabel: strconv.FormatInt(memory, 10)},
	}
	if p != plain {
		config.Env = []string{"reschedule:on-node-failure"}
	}
	if p == fenced {
		config.Labels[label.Fence] = "true"
	}
	host := &container.HostConfig{NetworkMode: network.NetworkNone, Resources: container.Resources{Memory: memory}}
	for _, name := range volumes {
		host.Binds = append(host.Binds, name+":"+path.Join("/", volumesDir, name))
	}
	return u.call(ctx, Op{Verb: Create, Name: name}, func(ctx context.Context, m *manager) (string, error) {
		created, err := m.api.ContainerCreate(ctx, config, host, nil, nil, name)
		return created.ID, err
	})
}

func isService(c Container) bool { return !isJob(c) }

// choose returns one of the containers that some manager lists.
func (u user) choose(ctx context.Context, suits func(Container) bool) (c container.Summary, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// A failed call leaves the list empty, and the client then skips its turn.
	listed, _ := pick(u.random, u.managers).api.ContainerList(ctx, container.ListOptions{All: true})
	choices := slices.DeleteFunc(listed, func(summary container.Summary) bool {
		c := asListed(summary)
		return c.superseded() || strings.HasPrefix(c.Name, residentPrefix) || !suits(c)
	})
	if len(choices) == 0 {
		return c, false
	}
	return pick(u.random, choices), true
}

// change names the container by its name, as people do. Only a removal uses the ID: the checker must
// know which container was removed, and the name may have passed to another container by then.
func (u user) change(ctx context.Context, verb Verb, c Container) (acknowledged bool) {
	op := Op{Verb: verb, Name: c.Name, SwarmID: c.SwarmID}
	if verb == Rename {
		op.NewName = u.anyName()
	}
	return u.call(ctx, op, func(ctx context.Context, m *manager) (string, error) {
		switch verb {
		case Start:
			return "", m.api.ContainerStart(ctx, c.Name, container.StartOptions{})
		case Stop:
			return "", m.api.ContainerStop(ctx, c.Name, container.StopOptions{})
		case Rename:
			return "", m.api.ContainerRename(ctx, c.Name, op.NewName)
		}
		return "", m.api.ContainerRemove(ctx, c.ID, container.RemoveOptions{Force: true})
	})
}

func (u user) call(
	ctx context.Context, op Op, do func(context.Context, *manager) (id string, err error),
) (acknowledged bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	m := pick(u.random, u.managers)
	op.Manager, op.Began = m.Name, u.record.now()
	id, err := do(ctx, m)
	op.ID, op.Outcome, op.Ended = id, outcomeOf(err), u.record.now()
	if err != nil {
		op.Error = strings.TrimPrefix(err.Error(), "Error response from daemon: ")
	}
	u.record.add(func(h *History) { h.Ops = append(h.Ops, op) })
	return err == nil
}

// refusals are the words by which a manager that is unavailable says that it did nothing.
var refusals = []string{
	"no resources available", "the managers have no quorum", "is on unhealthy node", "is on a node that is away",
}

func outcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Acknowledged
	case errdefs.IsNotFound(err), errdefs.IsConflict(err), errdefs.IsInvalidArgument(err),
		slices.ContainsFunc(refusals, func(words string) bool { return strings.Contains(err.Error(), words) }):
		return Refused
	}
	return Unknown
}

// addResidents has the spread strategy give each node a small container of each kind that moves, so
// that any long cut has something to move and something to fence.
func (u user) addResidents(ctx context.Context) error {
	const memory = 16 << 20
	for i := range 2 * nodeCount {
		name := residentPrefix + strconv.Itoa(i+1)
		if !u.create(ctx, name, []policy{rescheduled, fenced}[i/nodeCount], memory) ||
			!u.change(ctx, Start, Container{Name: name}) {
			return fmt.Errorf("before any fault: %v", u.record.snapshot().Ops)
		}
	}
	return nil
}
