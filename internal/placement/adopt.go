package placement

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Adopt makes a task of a container that was not created with a reschedule policy through a manager.
// It trusts the engine's account of the container's settings, which is why an operator must ask for it.
func (t Tasks) Adopt(ctx context.Context, ref string) (warnings []string, err error) {
	config := &t.p.config
	rescheduler := config.Rescheduler()
	if rescheduler == nil {
		return nil, store.ErrNotPrimary
	}
	container, err := config.Containers.Reachable(ref)
	if err != nil {
		return nil, err
	}
	if _, isTask := config.Store.TaskIn(container.ID); isTask {
		return nil, nil
	}
	if container.Superseded() {
		return nil, fault.Conflict("container %s has been replaced already", container.Name)
	}
	inspected, err := container.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + container.ID + "/json"})
	if err != nil {
		return nil, err
	}
	request, err := spec.Parse(spec.Reschedulable(requestLike(container, inspected, config.Rules)), config.Rules)
	if err != nil {
		return nil, fmt.Errorf("cannot adopt container %s: %w", container.Name, err)
	}
	// An agent that restarts finds the containers to fence by these labels, and labels cannot be added later.
	if request.Fenced() && (container.Labels[label.Fence] != "true" || container.Labels[label.SwarmID] == "") {
		return nil, fault.Invalid("cannot adopt container %s: label %s needs a container that was made through a manager",
			container.Name, label.Fence)
	}
	if _, taken := config.Store.Task(request.Labels[label.SwarmID]); taken {
		request.Labels[label.SwarmID] = spec.NewSwarmID()
	}
	task, err := t.p.reader.draftTask(request, engine.MaxAPIVersion)
	if err != nil {
		return nil, err
	}
	if task.Image = config.Images.KeyOf(container); task.Image == "" {
		return nil, fault.Conflict("cannot adopt container %s: its node no longer has its image", container.Name)
	}
	return rescheduler.Register(ctx, *task, container)
}

// requestLike returns the body of a create that would make a container like this one.
func requestLike(c *engine.Container, inspected gjson.Result, rules spec.Rules) []byte {
	return spec.FromInspect(inspected, rules.CPUsInShares(c.Limits, c.Labels, c.Engine.Status().CPUs))
}
