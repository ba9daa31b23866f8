package placement

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Tasks places the containers that can be rescheduled: it replaces, adopts and rebalances them.
// The rescheduler decides when a task is replaced, and calls Tasks to make the replacement.
type Tasks struct{ p *Placer }

// Tasks returns the part of the Placer that deals with tasks.
func (p *Placer) Tasks() Tasks { return Tasks{p} }

// replacement marks a create that takes the place of a container: that of a task, or one that moves.
type replacement struct {
	original ledger.Original
	// image is the key of the original's image.
	image        string
	past         passport.Past
	requirements []node.Requirement
	// placedOn is set by the create.
	placedOn *view.Engine

	// bundle is what moves along with a container. It is nil for a task's, which is made from the task alone.
	bundle *move.Bundle
	// passport is the original's, if it is known.
	passport passport.Passport
	// asked is set if a user has chosen the node, and released if the container needs no room there.
	asked, released bool
}

func (o Options) replacesTask() bool { return o.replaces != nil && o.replaces.bundle == nil }

func (r *replacement) requireNode(target *view.Engine) {
	r.require("were not the planned node", func(n *node.Node) bool { return n.ID == target.ID })
}

func (r *replacement) require(unmet string, met func(*node.Node) bool) {
	r.requirements = append(r.requirements, node.Requirement{Unmet: unmet, Met: met})
}

// optionsToReplace returns the options with which a task's request makes its replacement.
func (t Tasks) optionsToReplace(ctx context.Context, task store.Task) Options {
	r := &replacement{
		original: ledger.Original{Ref: ledger.Ref{NodeID: task.NodeID, ID: task.ContainerID}, SwarmID: task.SwarmID},
		image:    task.Image,
	}
	for _, c := range t.p.config.Containers.Inventory.WithID(task.ContainerID) {
		r.passport.Sockets = c.Sockets()
	}
	if len(task.Paths) > 0 { // An engine would make an empty folder in the place of a missing one.
		having := t.p.config.Binds.Having(ctx, task.Paths)
		unmet := "could not show " + strings.Join(task.Paths, " and ") + " to exist"
		r.require(unmet, func(n *node.Node) bool { return having[n.ID] })
	}
	return Options{Name: task.Name, APIVersion: task.APIVersion, replaces: r}
}

// pastOf returns what a task's replacement takes over. It asks the original's engine, since the view has times by this
// manager's clock, and not why a run failed. Only the ID is known of a container that is not in the view.
func (t Tasks) pastOf(ctx context.Context, task store.Task) passport.Past {
	past := passport.Past{ID: task.PublicID(), Created: time.Now().UTC(), From: task.NodeID, Original: task.ContainerID}
	var c *view.Container
	if e := t.p.config.Engines.ByID(task.NodeID); e != nil {
		c = e.Mirror.Container(task.ContainerID)
	}
	if c == nil {
		return past
	}
	var last struct {
		Created time.Time
		State   passport.Exit
	}
	lag := c.Engine.Status().ClockLag
	theirs := func(ours time.Time) time.Time { return ours.Add(-lag).UTC() }
	last.Created = theirs(c.Created)
	last.State = passport.Exit{
		ExitCode: c.State.ExitCode, StartedAt: theirs(c.State.StartedAt), FinishedAt: theirs(c.State.FinishedAt),
	}
	if c.Engine.Healthy() {
		if inspected, err := c.Engine.FetchObject(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"}); err == nil {
			_ = json.Unmarshal([]byte(c.AsAsked(inspected).Raw), &last) // What cannot be read stays as the view has it.
		}
	}
	if past.Created = last.Created; !task.Running && c.State.Ended() {
		past.Exit = &last.State
	}
	return past
}

// Recreate makes a task's replacement, and does not start it. Without a target it chooses a node, other than
// the task's own and those whose IDs are excluded.
func (t Tasks) Recreate(
	ctx context.Context, task store.Task, target *view.Engine, excluded ...string,
) (*view.Container, error) {
	options := t.optionsToReplace(ctx, task)
	r := options.replaces
	r.past = t.pastOf(ctx, task)
	if target != nil {
		r.requireNode(target)
		return t.p.createReplacement(ctx, []byte(task.Request), options)
	}
	e := t.p.config.Engines.ByID(task.NodeID)
	emptied := e != nil && e.Healthy() && e.Mirror.Container(task.ContainerID) == nil // Its engine was replaced.
	r.require("had the original", func(n *node.Node) bool { return emptied || n.ID != task.NodeID })
	r.require("failed to start it", func(n *node.Node) bool { return !slices.Contains(excluded, n.ID) })
	forDependents, err := t.requirementsOfDependents(task)
	if err != nil {
		return nil, err
	}
	alone := r.requirements
	r.requirements = slices.Concat(alone, forDependents)
	made, err := t.p.createReplacement(ctx, []byte(task.Request), options)

	// A drain can wait for a node that suits them all. A container that is down already is better off alone.
	down := e == nil || !e.Healthy() || emptied || task.Starting
	if ledger.IsRefusal(err) && down && len(forDependents) > 0 {
		r.requirements = alone
		return t.p.createReplacement(ctx, []byte(task.Request), options)
	}
	return made, err
}

func (p *Placer) createReplacement(ctx context.Context, request []byte, options Options) (*view.Container, error) {
	answer, err := p.Create(ctx, request, options)
	if err != nil {
		return nil, err
	}
	if made := options.replaces.placedOn.Mirror.Container(gjson.Get(answer, "Id").Str); made != nil {
		return made, nil
	}
	return nil, fault.Unavailable("its new node stopped answering")
}

// demands returns what a task asks of any node, whatever else is on it.
func (t Tasks) demands(task store.Task) (*node.Request, error) {
	container, err := spec.Parse([]byte(task.Request), t.p.config.Rules)
	if err != nil {
		return nil, err
	}
	r, err := parseExpressions(spec.Directives{Constraints: container.Constraints, Whitelists: container.Whitelists})
	r.Resources = node.Resources(container.Reservation())
	return &r, err
}

// dependents returns the tasks that must run beside a task, directly or not, and that can move with it.
func dependents(task store.Task, all []store.Task) []store.Task {
	group, seen := []store.Task{task}, map[string]bool{task.SwarmID: true}
	for i := 0; i < len(group); i++ {
		for _, other := range all {
			if slices.Contains(other.Needs, group[i].SwarmID) && other.PinReason == "" && !seen[other.SwarmID] {
				group, seen[other.SwarmID] = append(group, other), true
			}
		}
	}
	return group[1:]
}

// requirementsOfDependents returns what a task's new node must offer for its dependents to follow it.
func (t Tasks) requirementsOfDependents(task store.Task) (requirements []node.Requirement, err error) {
	following := dependents(task, t.p.config.Store.Tasks.All())
	if len(following) == 0 {
		return nil, nil
	}
	own, err := t.demands(task)
	if err != nil {
		return nil, err
	}
	total := own.Resources
	for _, dependent := range following {
		r, err := t.demands(dependent)
		if err != nil {
			return nil, err
		}
		total.Memory += r.Resources.Memory
		total.NanoCPUs += r.Resources.NanoCPUs
		requirements = append(requirements, node.Requirement{
			Unmet: "did not meet the constraints of its dependent " + dependent.Name,
			Met:   func(n *node.Node) bool { return ledger.Allows(r, n) },
		})
	}
	if total == own.Resources {
		return requirements, nil
	}
	hasRoom := func(n *node.Node) bool {
		return total.Memory <= max(n.Free().Memory, 0) && total.NanoCPUs <= max(n.Free().NanoCPUs, 0)
	}
	room := node.Requirement{Unmet: "had no room for its dependents too", Transient: true, Met: hasRoom}
	return append(requirements, room), nil
}

// Allows reports whether a task's constraints allow a node.
func (t Tasks) Allows(task store.Task, e *view.Engine) bool {
	r, err := t.demands(task)
	return err == nil && len(allowed(t.p.config.Ledger, r, []*view.Engine{e})) > 0
}

// OtherNodes returns the other working nodes that a task's constraints allow. It puts a different one first for
// each image, so that the copies which are made of images in advance spread over the cluster.
func (t Tasks) OtherNodes(task store.Task) []*view.Engine {
	r, err := t.demands(task)
	if err != nil {
		return nil
	}
	others := allowed(t.p.config.Ledger, r, t.p.config.Engines.Working())
	if others = slices.DeleteFunc(others, func(e *view.Engine) bool { return e.ID == task.NodeID }); len(others) == 0 {
		return nil
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(task.Image)) // never fails
	first := int(hash.Sum32() % uint32(len(others)))
	return slices.Concat(others[first:], others[:first])
}

// UpdatedRequest returns a task's request with the limits, restart policy and networks that its container has now.
func (t Tasks) UpdatedRequest(request string, container *view.Container, inspected gjson.Result) string {
	host := gjson.GetBytes(requestLike(container, inspected, t.p.config.Rules), "HostConfig")
	return spec.WithNetworksOf(spec.WithUpdate(request, []byte(host.Raw)), inspected)
}

// Adopt makes a task of a container that was not created with a reschedule policy through a manager.
// It trusts the engine's account of the container's settings, which is why an operator must ask for it.
func (t Tasks) Adopt(ctx context.Context, ref string) (warnings []string, err error) {
	config := &t.p.config
	rescheduler := config.Rescheduler()
	if rescheduler == nil {
		return nil, raftlog.ErrNotPrimary
	}
	container, err := config.Containers.Reachable(ref)
	if err != nil {
		return nil, err
	}
	if _, isTask := config.Store.Tasks.ByContainer(container.ID); isTask {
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
	if _, taken := config.Store.Tasks.Get(request.Labels[label.SwarmID]); taken {
		request.Labels[label.SwarmID] = spec.NewSwarmID()
	}
	task, err := t.p.reader.draftTask(request, engine.MaxAPIVersion)
	if err != nil {
		return nil, err
	}
	if task.Image = config.Images.Catalog.KeyOf(container); task.Image == "" {
		return nil, fault.Conflict("cannot adopt container %s: its node no longer has its image", container.Name)
	}
	return rescheduler.Register(ctx, *task, container)
}

// requestLike returns the body of a create that would make a container like this one.
func requestLike(c *view.Container, inspected gjson.Result, rules spec.Rules) []byte {
	return spec.FromInspect(c.AsAsked(inspected), rules.CPUsInShares(c.Limits, c.Labels, c.Engine.Status().CPUs))
}
