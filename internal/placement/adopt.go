package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// draftTask returns what to record of a container, from a request that has not yet been
// rewritten for any node.
func (c *Cluster) draftTask(container *spec.Container, apiVersion string) (*store.Task, error) {
	if container.Fenced() && c.config.Agents == nil {
		return nil, fault.Invalid("label %s needs an agent beside the engine to stop the container, and the engines of a list or a file have none", label.Fence)
	}
	task := &store.Task{SwarmID: container.Labels[label.SwarmID], APIVersion: apiVersion, Fenced: container.Fenced()}
	portable, err := spec.Parse([]byte(container.Request()), c.rules())
	if err != nil {
		return nil, err
	}
	// A container's ID changes when it moves, and its name when it is renamed.
	portable.ResolveContainers(func(ref string) string {
		other, err := c.find(ref)
		if err != nil {
			return ref
		}
		needed, _ := c.config.Store.TaskIn(other.ID) // an adopted one has no label to go by
		swarmID := cmp.Or(needed.SwarmID, other.Labels[label.SwarmID])
		if swarmID == "" {
			return other.Name
		}
		task.Needs = append(task.Needs, swarmID)
		return swarmID
	})
	task.Request = portable.Request()
	return task, limit.Check("bytes to be stored", len(task.Request), limit.StoredBytes)
}

// ensureOwnSwarmID gives a new task an identity of its own if it came with a copy of another's.
func (c *Cluster) ensureOwnSwarmID(container *spec.Container) {
	swarmID := container.Labels[label.SwarmID]
	if _, taken := c.config.Store.Task(swarmID); taken || len(c.containers.Labelled(label.SwarmID, swarmID)) > 0 {
		container.Labels[label.SwarmID] = spec.NewSwarmID()
	}
}

// Adopt has a container rescheduled that was not made with that policy through a manager.
// It takes the engine's word for the container's settings, which is why an operator must ask.
func (c *Cluster) Adopt(ctx context.Context, ref string) (warnings []string, err error) {
	rescheduler := c.rescheduler()
	if rescheduler == nil {
		return nil, store.ErrNotPrimary
	}
	container, err := c.Container(ref)
	if err != nil {
		return nil, err
	}
	if _, covered := c.config.Store.TaskIn(container.ID); covered {
		return nil, nil
	}
	if container.Superseded() {
		return nil, fault.Conflict("container %s has been replaced already", container.Name)
	}
	inspected, err := container.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + container.ID + "/json"})
	if err != nil {
		return nil, err
	}
	request, err := spec.Parse(spec.Reschedulable(c.requestLike(container, inspected)), c.rules())
	if err != nil {
		return nil, fmt.Errorf("cannot adopt container %s: %w", container.Name, err)
	}
	// An agent that restarts finds what to fence by these labels.
	if request.Fenced() && (container.Labels[label.Fence] != "true" || container.Labels[label.SwarmID] == "") {
		return nil, fault.Invalid("cannot adopt container %s: label %s needs a container that was made through a manager", container.Name, label.Fence)
	}
	if _, taken := c.config.Store.Task(request.Labels[label.SwarmID]); taken {
		request.Labels[label.SwarmID] = spec.NewSwarmID()
	}
	task, err := c.draftTask(request, engine.MaxAPIVersion)
	if err != nil {
		return nil, err
	}
	if task.Image = c.images.KeyOf(container); task.Image == "" {
		return nil, fault.Conflict("cannot adopt container %s: its node no longer has its image", container.Name)
	}
	return rescheduler.Register(ctx, *task, container)
}

// requestLike returns the body of a create that would make a container like this one.
func (c *Cluster) requestLike(container *engine.Container, inspected gjson.Result) []byte {
	return spec.FromInspect(inspected, c.rules().CPUsInShares(container.Limits, container.Labels, container.Engine.Status().CPUs))
}

func (c *Cluster) awayTask(name string) (store.Task, bool) {
	task, ok := c.config.Store.TaskNamed(name)
	if !ok {
		return task, false
	}
	e := c.engines.ByID(task.NodeID)
	return task, e == nil || !e.Healthy() || reschedule.EngineReplaced(task, e)
}

// RemoveStranded removes the task of a name if it was lost with its node or its engine, and reports
// whether there is one. No engine has it, and it would hold the name until it could be placed.
func (c *Cluster) RemoveStranded(ctx context.Context, name string) (found bool, err error) {
	task, covered := c.config.Store.TaskNamed(strings.TrimPrefix(name, "/"))
	if !covered {
		return false, nil
	}
	if e := c.engines.ByID(task.NodeID); e != nil && (!e.Healthy() || !reschedule.EngineReplaced(task, e) || e.Container(task.ContainerID) != nil) {
		return false, nil
	}
	rescheduler := c.rescheduler()
	if rescheduler == nil {
		return true, c.NoQuorum()
	}
	return true, rescheduler.Abandon(ctx, task)
}

// readyEnd must succeed before a container is stopped or removed. Unless a primary records that,
// a reschedulable one would come back when its node is lost.
func (c *Cluster) readyEnd(container *engine.Container, effect Effect, visit *reschedule.Visit) error {
	_, covered := c.config.Store.TaskIn(container.ID)
	// The label counts too, as a manager without a quorum may not have read its store.
	asks := strings.Contains(container.Labels[label.Reschedule], spec.OnNodeFailure) && !container.Superseded()
	switch {
	case effect != Stops && effect != Removes:
	case visit == nil && (covered || asks && c.rescheduler() == nil):
		return fmt.Errorf("container %s would be rescheduled unless its end is recorded: %w", container.Name, c.NoQuorum())
	case effect == Stops:
		return visit.ReadyStop()
	}
	return nil
}

// whyNotMoved adds to the error for a container that is out of reach why it is still there.
func (c *Cluster) whyNotMoved(task store.Task, err error) error {
	return fmt.Errorf("%w; it has not been rescheduled: %s", err, cmp.Or(c.rescheduler().Trouble(task), task.Anchor, "it is about to be"))
}
