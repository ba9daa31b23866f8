package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// find returns the container that ref means. A name that only the store knows, as its node
// has not been read, is still a name: "db" must not pass for the beginning of another's ID.
func (c *Cluster) find(ref string) (*engine.Container, error) {
	name := strings.TrimPrefix(ref, "/")
	if task, away := c.awayTask(name); away && len(c.containers.AllNamed(name)) == 0 {
		return nil, c.whyNotMoved(task, fault.Unavailable("container %s is on a node that is away", name))
	}
	found, err := c.containers.Find(ref)
	return c.checkFound(ref, found, err)
}

// Container returns the container that ref means, if its node is well.
func (c *Cluster) Container(ref string) (*engine.Container, error) {
	container, err := c.find(ref)
	if err != nil {
		return nil, err
	}
	if err := roster.Reachable(container.Engine, "container "+container.Name); err != nil {
		if task, covered := c.config.Store.TaskIn(container.ID); covered {
			err = c.whyNotMoved(task, err)
		}
		return nil, err
	}
	return container, nil
}

// Containers lists containers as `docker ps` does.
func (c *Cluster) Containers(ctx context.Context, query inventory.Query) ([]*engine.Container, error) {
	if ancestors := query.Filters.Get("ancestor"); len(ancestors) > 0 {
		query.Descends = c.images.Descends(ctx, ancestors)
	}
	found, err := c.containers.List(query)
	if err != nil {
		return nil, err
	}
	return found, c.checkListIsKnowable(query, found)
}

// View returns how lists show containers at this moment.
func (c *Cluster) View() engine.View {
	return engine.View{Now: time.Now(), ImageID: c.images.PublicIDs(), NodeNames: c.config.Classic}
}

// Changed updates the view after a call that may have changed a container, or
// has removed it. If that fails, the view catches up when the engine answers again.
func (c *Cluster) Changed(ctx context.Context, container *engine.Container, removed bool) {
	ctx, e := context.WithoutCancel(ctx), container.Engine
	if removed {
		e.Forget(container.ID)
	} else {
		_ = e.Refresh(ctx, container.ID)
	}
	if len(container.HostPorts) > 0 {
		c.gateway.Flush()
	}
	if len(c.containers.WithID(container.ID)) > 0 {
		return
	}
	// Its links and its anonymous volumes may have gone with it.
	_ = e.Refresh(ctx, c.linkTargets(container)...)
	if slices.ContainsFunc(container.Volumes, engine.IsID) {
		_ = e.RefreshResources(ctx, engine.Volume)
	}
}

// linkTargets returns the IDs of the containers that have a name by way of this one.
func (c *Cluster) linkTargets(container *engine.Container) (ids []string) {
	for _, target := range c.containers.LinkedFrom(container.Name) {
		ids = append(ids, target.ID)
	}
	return ids
}

// RenameContainer gives a container a name that no other in the cluster has.
func (c *Cluster) RenameContainer(ctx context.Context, container *engine.Container, newName string) error {
	call := engine.Call{Method: http.MethodPost, Path: "/containers/" + container.ID + "/rename", Query: url.Values{"name": {newName}}}
	name, err := spec.CheckName(newName)
	if err != nil {
		return err
	}
	if name == container.Name {
		_, err := container.Engine.Fetch(ctx, call) // to be refused in the engine's words
		return err
	}
	visit, err := c.rescheduler().Visit(ctx, container)
	if err != nil {
		return err
	}
	defer visit.End()
	claim, err := c.ledger.claimName(container, name)
	if err != nil {
		return err
	}
	defer c.ledger.release(claim)
	if err := c.checkNameIsKnowable(name); err != nil {
		return err
	}
	if err := c.verifyReign(ctx); err != nil { // or else another primary may have given the name out
		return err
	}

	ctx = context.WithoutCancel(ctx)
	_, err = container.Engine.Fetch(ctx, call)
	if engine.OutcomeUnknown(err) || err == nil && container.Engine.Refresh(ctx, append(c.linkTargets(container), container.ID)...) != nil {
		c.ledger.doubt(claim)
	}
	if err != nil {
		return err
	}
	_ = visit.Record(func(task *store.Task) { task.Name = name }) // or else the next primary sees it
	return nil
}

// UpdateContainer changes a container's limits, if its node has room for them,
// and returns the engine's answer. Body is written in apiVersion.
func (c *Cluster) UpdateContainer(ctx context.Context, container *engine.Container, body []byte, apiVersion string) ([]byte, error) {
	var update struct {
		engine.Limits
		RestartPolicy struct{ Name string }
	}
	if err := json.Unmarshal(body, &update); err != nil {
		return nil, fault.Invalid("invalid JSON: %v", err)
	}
	if policy := update.RestartPolicy.Name; policy != "" && policy != "no" && container.Labels[label.Fence] == "true" {
		return nil, spec.ErrFencedRestart
	}
	visit, err := c.rescheduler().Visit(ctx, container)
	if err != nil {
		return nil, err
	}
	defer visit.End()
	e := container.Engine
	claim, err := c.ledger.claimGrowth(container, c.rules().Reserved(spec.Updated(container.Limits, update.Limits), container.Labels, e.Status().CPUs))
	if err != nil {
		return nil, err
	}
	defer c.ledger.release(claim)
	releaseGPUs, err := c.ledger.holdForPolicy(container, update.RestartPolicy.Name)
	if err != nil {
		return nil, err
	}
	defer releaseGPUs()

	ctx = context.WithoutCancel(ctx)
	call := engine.Call{Method: http.MethodPost, Path: "/containers/" + container.ID + "/update", Version: apiVersion}
	answer, err := e.Fetch(ctx, call.WithJSON(string(body)))
	_ = e.Refresh(ctx, container.ID) // or else its event, or a later listing, shows the change
	if err != nil {
		return nil, err
	}
	return answer, visit.Record(func(task *store.Task) { task.Request = spec.WithUpdate(task.Request, body) })
}

// PruneContainers removes the stopped containers.
func (c *Cluster) PruneContainers(ctx context.Context, args filters.Args) (prune.Report, error) {
	return prune.Across(c.engines.All(), args, func(e *engine.Engine, args filters.Args) (prune.Report, error) {
		args, selected := settleNodeLabel(args, e.Name())
		if !selected {
			return prune.Report{}, nil
		}
		report, err := prune.On(ctx, e, "/containers/prune", "ContainersDeleted", args)
		e.Forget(report.Strings()...)
		return report, err
	})
}

// settleNodeLabel takes the terms about the node label, which engines do not
// see, out of a prune's filters. It reports whether the node is pruned at all.
func settleNodeLabel(args filters.Args, node string) (rest filters.Args, selected bool) {
	rest = args.Clone()
	for _, key := range []string{"label", "label!"} {
		for _, term := range args.Get(key) {
			name, value, hasValue := strings.Cut(term, "=")
			if name != label.Node {
				continue
			}
			rest.Del(key, term)
			switch holds := !hasValue || value == node; {
			case !holds && key == "label":
				return rest, false
			case !holds: // only a container that meets every label! term is spared
				return prune.Without(rest, key), true
			}
		}
	}
	return rest, rest.Contains("label!") == args.Contains("label!")
}
