package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// createTimeout allows for a new volume being filled from a large image.
const createTimeout = 10 * time.Minute

// Create places and creates the container that body describes, and returns the answer as an engine words it.
// It tries again after waiting for room, and after a failure that is known to have made no container.
func (p *Placer) Create(ctx context.Context, body []byte, options Options) (string, error) {
	state := p.newRetryState()
	defer p.releaseRetryState(state)
	for {
		if answer, err := p.try(ctx, body, options, state); !errors.Is(err, errTryAgain) {
			return answer, err
		}
	}
}

// try goes through the steps of a create once. The state is what the create keeps from one try to the next: its
// place in the queue, its name and ports, and the nodes that have failed it.
func (p *Placer) try(ctx context.Context, body []byte, options Options, state *retryState) (answer string, err error) {
	term := p.config.Leadership.Term() // a context that ends when this manager stops being the primary
	if term == nil {
		return "", raftlog.ErrNotPrimary
	}

	// 1. Read the request.
	req, err := p.reader.read(body, options, state)
	if err != nil {
		return "", err
	}
	if state.ticket == nil {
		state.ticket = p.config.Ledger.Issue(req.spec.Placement.Wait)
	}

	// 2. Find what it needs of a node.
	needs, err := p.finder.find(ctx, req, p.Scheduler(), state)
	if err != nil {
		return "", err
	}

	if req.replaces == nil { // A replacement's things are held for it, or have been lost with its node.
		if err := state.errand.Use(ctx, needs.things); err != nil {
			return "", err
		}
		if slices.ContainsFunc(req.related, p.hasLeft) { // The request names what is now a hidden original.
			return "", errTryAgain
		}
	}

	// 3. Choose a node, and claim the name and the room there.
	chosen, err := p.chooser.choose(ctx, needs, claimRoom)
	state.observed.Do(func() { needs.Scheduler.Observe(&needs.Request) })
	p.config.Ledger.Release(state.keptName) // The last try kept the name for this one. It must be free during a wait.
	if err != nil {                         // Things move here, or the create waits. It then gets errTryAgain.
		return "", p.afterRefusal(ctx, term, req, needs, chosen, state, err)
	}
	// However this try ends, its claim is released. A failure that made no container may turn into errTryAgain.
	defer func() { err = p.afterClaim(req, chosen, state, err) }()

	// 4. Provide the node with the image, the volumes and the networks.
	permit, err := p.provide(ctx, term, req, needs, chosen)
	if err != nil {
		return "", err
	}

	// 5. Create the container. From here on the outcome must be learnt, even if the client has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
	defer cancel()
	created, err := p.create(ctx, req, chosen, permit)
	if err != nil {
		return "", err
	}

	// 6. Confirm that this manager is still the primary, and record the container if it can be rescheduled.
	warnings, err := p.confirm(ctx, term, req, chosen, created.Get("Id").Str)
	if err != nil {
		return "", err
	}
	return withWarnings(created, slices.Concat(placementWarnings(req, state, chosen.engine), warnings)), nil
}

// hasLeft reports whether a container has moved or been removed since it was looked up.
func (p *Placer) hasLeft(c *view.Container) bool {
	return len(p.config.Containers.Inventory.WithID(c.ID)) == 0
}

// provide brings all that the container needs to its node, and returns the permit to create there. The
// cheap checks come first and the volumes last, since a volume that has been made cannot move.
func (p *Placer) provide(ctx, term context.Context, req *request, needs *needs, chosen choice) (*permit, error) {
	e := chosen.engine
	e.Breaker.Chosen() // A node that has been failing gets no more work until this create shows that it has recovered.
	trail.Name(ctx, chosen.Claim.Name())
	// Taking a permit has the agent refuse the creates of earlier primaries. Any that got through are in the view
	// afterwards, so the claim's room is checked again. Only the first create of a term on a node costs a call.
	permit, err := p.permits.take(term, e)
	if err == nil && !p.config.Ledger.Recheck(term, chosen.Claim) {
		err = fault.Also(fault.Unavailable("another container took the room on node %s: try again", e.Name()), errOvertaken)
	}
	if err != nil {
		return nil, cmp.Or(p.config.Store.Raft.Verify(ctx, term), err) // The end of the term may be the real cause.
	}
	if err := locality.Provide(ctx, needs.checks, e); err != nil {
		return nil, err
	}
	if err := req.provideImages(ctx, e, p.config.Rules.Classic); err != nil {
		return nil, err
	}
	if err := p.provideSockets(ctx, req, e); err != nil {
		return nil, err
	}
	if err := locality.Provide(ctx, needs.locality, e); err != nil {
		return nil, err
	}
	// A primary that has been suspended still believes in its term, and in the room that it saw before.
	return permit, p.config.Store.Raft.Verify(ctx, term)
}

// provideImages brings the container's image to e, and the images that it mounts. It rewrites the request
// to name them as e knows them. With pull, a node that could get no copy pulls the image.
func (req *request) provideImages(ctx context.Context, e *view.Engine, pull bool) error {
	if pull && !req.image.RunsOn(e) {
		if err := req.image.PullOn(ctx, e, req.RegistryAuth); err != nil {
			return err
		}
	}
	localID, err := req.image.Provide(ctx, e)
	if err != nil {
		return err
	}
	if localID != "" {
		req.spec.UseImageID(localID)
	}
	for _, image := range req.image.Candidates() { // It may have just been pulled, and each platform has its own labels.
		req.spec.BlankImageLabels(image.Labels)
	}
	req.spec.ResolveMountedImages(func(ref string) string {
		if err != nil {
			return ref
		}
		var mounted *images.Choice
		if mounted, err = req.chooseImage(ref); err != nil {
			return ref
		}
		localID, err = mounted.Provide(ctx, e)
		return cmp.Or(localID, ref)
	})
	return err
}

// create has the engine make the container, and returns its answer once the view shows the container.
func (p *Placer) create(ctx context.Context, req *request, chosen choice, permit *permit) (gjson.Result, error) {
	e, claim := chosen.engine, chosen.Claim
	query := url.Values{"name": {claim.Name()}}
	if req.Platform != "" {
		query.Set("platform", req.Platform)
	}
	if permit.token != "" {
		query.Set(agent.PermitParameter, permit.token)
	}
	call := engine.Call{Method: http.MethodPost, Path: "/containers/create", Version: req.APIVersion, Query: query}

	// An old engine takes only one network with a create. An old client gets that engine's refusal.
	var connectLater []spec.Connection
	if !e.Status().API.Has(spec.EndpointsSince) && !versions.LessThan(req.APIVersion, spec.EndpointsSince) {
		connectLater = req.spec.DeferNetworks()
	}
	mode := p.config.Networks.StandInMode(e, string(req.spec.Host.NetworkMode))
	if mode != "" && p.config.Store.PassportKey() != "" { // Without a passport, clients would be shown the stand-in.
		req.spec.UseNetworkMode(mode)
	}
	req.spec.UseGPUs(claim.GPUs())
	if p.issuePassport(req, e); req.replaces != nil {
		req.replaces.placedOn = e
	}

	// The mirror leaves the new container to us: Peek lists it without showing it to clients, and readBack shows it.
	expected := e.Mirror.ExpectCreate(claim.Name())
	defer expected.Done()

	// This is the call to the engine, through the engine.Client that e embeds. A slow one counts against the node.
	began, answered := time.Now(), e.Breaker.TimeCreate()
	answer, err := e.FetchCreated(ctx, call.WithJSON(req.spec.Body(e.Status().CPUs)))
	answered()
	if err != nil {
		return answer, p.createFailed(ctx, req, chosen, permit, err)
	}
	e.Breaker.Succeeded(view.Create, began)

	// The container is checked before the view shows it, so that no client sees or starts one that is undone.
	id := answer.Get("Id").Str
	made, readErr := expected.Peek(ctx, id)
	if made != nil && req.image.GotOtherImage(ctx, made) {
		changed := fault.Conflict("image %s was changed on node %s while the container was being made: try again",
			req.spec.Image, e.Name())
		return answer, p.undo(ctx, chosen, id, fault.Also(changed, errStaleView))
	}
	if err := p.connect(ctx, chosen, id, connectLater); err != nil {
		return answer, err
	}
	p.decisions.Add(strings.Clone(id), explain(req, chosen))
	if readErr == nil {
		// An engine warns when it drops a limit.
		plain := len(connectLater) == 0 && req.replaces == nil && len(answer.Get("Warnings").Array()) == 0
		readErr = readBack(ctx, req, chosen, expected, id, plain)
	}
	switch {
	case readErr == nil:
	case e.Mirror.Container(id) == nil: // The client would get an ID, and then be told that there is no such container.
		return answer, p.undo(ctx, chosen, id, fault.Unavailable("the new container could not be read back: %v", readErr))
	default: // The view has only part of it, so the claim stays until the engine has been listed.
		p.config.Ledger.MarkPending(claim)
	}
	return answer, nil
}

// createFailed works out what an engine's error means for the claim, and marks it for afterClaim.
func (p *Placer) createFailed(ctx context.Context, req *request, chosen choice, permit *permit, err error) error {
	e := chosen.engine
	switch refusal, refused := errors.AsType[*engine.RefusalError](err); {
	case refused && refusal.Status == agent.StatusRevoked:
		p.permits.drop(e, permit)
		return fault.Also(fault.Unavailable("node %s: %v", e.Name(), err), errOvertaken)
	case engine.OutcomeUnknown(err):
		p.config.Ledger.MarkPending(chosen.Claim)
		return fault.Unavailable("%v; container %s may have been created, and its name is held until the node has been asked",
			err, chosen.Claim.Name())
	case errdefs.IsNotFound(err) && e.Mirror.RefreshImages(ctx) == nil:
		// Another create may have brought the image back since the engine missed it.
		if !req.image.HeldBy(e) || strings.HasPrefix(err.Error(), "No such image") {
			return fault.Also(err, errStaleView)
		}
	}
	return err
}

// connect joins a new container to the networks that were left out of its create, or else removes it.
func (p *Placer) connect(ctx context.Context, chosen choice, id string, connections []spec.Connection) error {
	for _, connection := range connections {
		call := engine.Call{Method: http.MethodPost, Path: "/networks/" + connection.Network + "/connect"}
		body := fmt.Sprintf(`{"Container":%q,"EndpointConfig":%s}`, id, connection.Settings)
		if _, err := chosen.engine.Fetch(ctx, call.WithJSON(body)); err != nil {
			if !p.remove(ctx, chosen, id) {
				err = fault.Unavailable("%v; container %s is left without network %s, and should be removed",
					err, chosen.Claim.Name(), connection.Network)
			}
			return err
		}
	}
	return nil
}

// readBack updates the view with a new container, and with what changed along with it. A plain container,
// which is exactly as requested, need not be inspected, which saves a call on most creates.
func readBack(ctx context.Context, req *request, chosen choice, expected *view.Creation, id string, plain bool) error {
	e, changed := chosen.engine, []string{id}
	for _, dependency := range chosen.Request.Dependencies {
		changed = append(changed, dependency.ID) // A link gives its target another name.
	}
	var err error
	if plain && len(changed) == 1 && !req.spec.LimitsVaryByNode() {
		err = expected.Read(ctx, id, &req.spec.Config, &req.spec.Host)
	} else {
		err = e.Mirror.Refresh(ctx, changed...)
	}
	if shown := e.Mirror.Container(id); err == nil && shown != nil && slices.ContainsFunc(shown.Volumes, engine.IsID) {
		return e.Mirror.RefreshResources(ctx, engine.Volume)
	}
	return err
}

// confirm records the task of a new container, if it has one, and returns warnings for its client.
// If another manager may have become the primary meanwhile, and given out the same name or room, it
// removes the container instead.
func (p *Placer) confirm(ctx, term context.Context, req *request, chosen choice, id string) ([]string, error) {
	var warnings []string
	e, err := chosen.engine, p.config.Store.Raft.Verify(ctx, term)
	if err == nil && req.task != nil {
		req.task.Image = req.image.KeyOn(e)
		switch made, rescheduler := e.Mirror.Container(id), p.config.Rescheduler(); {
		case rescheduler == nil:
			err = raftlog.ErrNotPrimary
		case made == nil:
			err = fault.Unavailable("node %s stopped answering, so container %s could not be recorded for rescheduling",
				e.Name(), chosen.Claim.Name())
		default:
			warnings, err = rescheduler.Register(ctx, *req.task, made)
		}
	}
	if err != nil {
		return nil, p.undo(ctx, chosen, id, err)
	}
	return append(warnings, p.config.Gateway.Warnings(e.Mirror.Container(id))...), nil
}

// undo removes a new container because of an error, and returns what to tell the client.
func (p *Placer) undo(ctx context.Context, chosen choice, id string, cause error) error {
	if p.remove(ctx, chosen, id) {
		return cause
	}
	return fault.Unavailable("%v; container %s may be left on node %s, and should be removed",
		cause, chosen.Claim.Name(), chosen.engine.Name())
}

// remove removes a container that no client has been told of, and reports whether it is gone.
func (p *Placer) remove(ctx context.Context, chosen choice, id string) bool {
	call := engine.Call{Method: http.MethodDelete, Path: "/containers/" + id, Query: url.Values{"v": {"1"}}}
	if _, err := chosen.engine.Fetch(ctx, call); err != nil && !errdefs.IsNotFound(err) {
		p.config.Ledger.MarkPending(chosen.Claim)
		return false
	}
	chosen.engine.Mirror.Forget(id)
	return true
}

// placementWarnings returns what the client should know of a container that is placed on e.
func placementWarnings(req *request, state *retryState, e *view.Engine) []string {
	warnings := state.paths.Warnings(e)
	if req.lacksSocket {
		warnings = append(warnings, socketWarning(e))
	}
	for _, key := range req.spec.Placement.Spread {
		if key != "node" && e.Status().Labels[key] == "" {
			warnings = append(warnings, fmt.Sprintf("%s: the container is on %s, which has no label %q to spread over",
				label.Spread, e.Name(), key))
		}
	}
	return warnings
}

// withWarnings returns an engine's answer to a create, with more warnings before its own.
func withWarnings(created gjson.Result, more []string) string {
	warnings := append([]string{}, more...) // never null
	for _, warning := range created.Get("Warnings").Array() {
		warnings = append(warnings, warning.Str)
	}
	answer := rawjson.From(created)
	answer.Set("Warnings", rawjson.Encode(warnings))
	return answer.String()
}
