package cluster

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// succession marks the create of a task's replacement.
type succession struct {
	task         store.Task
	requirements []node.Requirement
}

// successions is the cluster as the rescheduler sees it.
type successions struct{ *Cluster }

func (c successions) Recreate(ctx context.Context, task store.Task, target *engine.Engine, shunned ...string) (*engine.Container, error) {
	options := c.optionsToReplace(ctx, task)
	s := options.succession
	if target != nil {
		s.require("were not the planned node", func(n *node.Node) bool { return n.ID == target.ID })
		return c.replace(ctx, task, options)
	}
	e := c.engines.ByID(task.NodeID)
	emptied := e != nil && e.Healthy() && e.Container(task.ContainerID) == nil // its engine was replaced
	s.require("had the original", func(n *node.Node) bool { return emptied || n.ID != task.NodeID })
	s.require("failed to start it", func(n *node.Node) bool { return !slices.Contains(shunned, n.ID) })
	needs, err := c.needsOfFollowers(task)
	if err != nil {
		return nil, err
	}
	alone := s.requirements
	s.requirements = slices.Concat(alone, needs)
	made, err := c.replace(ctx, task, options)

	// A drain can wait for a node that suits them all. What is down already is better off alone.
	down := e == nil || !e.Healthy() || emptied || task.Starting
	if _, refused := errors.AsType[*scheduler.FitError](err); refused && down && len(needs) > 0 {
		s.requirements = alone
		return c.replace(ctx, task, options)
	}
	return made, err
}

func (c *Cluster) replace(ctx context.Context, task store.Task, options CreateOptions) (*engine.Container, error) {
	answer, err := c.CreateContainer(ctx, []byte(task.Request), options)
	if err != nil {
		return nil, err
	}
	for _, made := range c.containers.WithID(gjson.Get(answer, "Id").Str) {
		return made, nil
	}
	return nil, fault.Unavailable("its new node stopped answering")
}

func (c *Cluster) optionsToReplace(ctx context.Context, task store.Task) CreateOptions {
	s := &succession{task: task}
	if len(task.Paths) > 0 { // an engine would make an empty folder in a missing one's place
		having := c.binds.Having(ctx, task.Paths)
		s.require("could not show "+strings.Join(task.Paths, " and ")+" to exist", func(n *node.Node) bool { return having[n.ID] })
	}
	return CreateOptions{Name: task.Name, APIVersion: task.APIVersion, succession: s}
}

func (s *succession) require(unmet string, met func(*node.Node) bool) {
	s.requirements = append(s.requirements, node.Requirement{Unmet: unmet, Met: met})
}

// chooseImage returns the image that a create means. A replacement gets the very image that
// the original had, whatever has become of its tag.
func (c *Cluster) chooseImage(job *creation) (*images.Choice, error) {
	if job.succession == nil {
		return job.choose(job.spec.Image)
	}
	choice, id, err := c.images.ChooseContent(job.succession.task.Image)
	if err == nil {
		job.spec.Succeed(job.succession.task.ContainerID, id)
	}
	return choice, err
}

// bindSuccessor has a replacement take the original's place, and leaves waiting to the rescheduler.
func (c *Cluster) bindSuccessor(job *creation) {
	task := job.succession.task
	job.spec.Placement.Wait = 0
	job.request.Requirements = slices.Concat(job.request.Requirements, job.succession.requirements)
	job.bid.heir = &task
	if e := c.engines.ByID(task.NodeID); e != nil {
		job.bid.instead = e.Container(task.ContainerID)
	}
}

func (c successions) Start(ctx context.Context, container *engine.Container) error {
	release, err := c.gateway.Yield(container)
	if err != nil {
		return err
	}
	defer release()
	return c.start(ctx, container)
}

// demandsOf returns what a task asks of any node, whatever else is there.
func (c *Cluster) demandsOf(task store.Task) (*node.Request, error) {
	container, err := spec.Parse([]byte(task.Request), c.rules())
	if err != nil {
		return nil, err
	}
	req, err := requestWith(spec.Directives{Constraints: container.Constraints, Whitelists: container.Whitelists})
	if err != nil {
		return nil, err
	}
	req.Resources = node.Resources(container.Reservation())
	return req, nil
}

func (c successions) Allows(task store.Task, e *engine.Engine) bool {
	req, err := c.demandsOf(task)
	return err == nil && len(c.ledger.allowed(req, []*engine.Engine{e})) > 0
}

// Refuges puts a different node first for each image, so that spare copies spread.
func (c successions) Refuges(task store.Task) []*engine.Engine {
	req, err := c.demandsOf(task)
	if err != nil {
		return nil
	}
	refuges := slices.DeleteFunc(c.ledger.allowed(req, c.engines.Working()), func(e *engine.Engine) bool { return e.ID == task.NodeID })
	if len(refuges) == 0 {
		return nil
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(task.Image)) // never fails
	first := int(hash.Sum32() % uint32(len(refuges)))
	return slices.Concat(refuges[first:], refuges[:first])
}

func (c successions) Revised(request string, container *engine.Container, inspected gjson.Result) string {
	updated := spec.WithUpdate(request, []byte(gjson.GetBytes(c.requestLike(container, inspected), "HostConfig").Raw))
	return spec.WithNetworksOf(updated, inspected)
}

func (c successions) LeftoversChanged() { c.syncLeftovers() }
