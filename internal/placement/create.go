package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// createTimeout allows for a new volume being filled from a large image.
const createTimeout = 10 * time.Minute

// errStaleView marks a create that failed because the view was behind the engine.
var errStaleView = errors.New("the node no longer has the image")

// CreateOptions are the parts of a create request besides its body.
type CreateOptions struct {
	Name     string // made up if empty
	Platform string // as --platform takes it
	// APIVersion is the version in which the body is written.
	APIVersion string
	// RegistryAuth is the client's X-Registry-Auth, for a Classic cluster's pull.
	RegistryAuth string
	// ClientMachine is where the client runs, as label.Client holds it.
	ClientMachine string

	succession *succession
	dryRun     bool
}

// CreateContainer places and creates the container that body describes, and
// returns the answer as an engine words it.
func (c *Cluster) CreateContainer(ctx context.Context, body []byte, options CreateOptions) (string, error) {
	learnt := &hindsight{retries: unclearRetries + c.config.CreateRetries, harmless: harmlessRetries, suspects: map[*engine.Engine]error{}}
	learnt.images = c.images.NewKeeper()
	defer func() {
		learnt.images.Release()
		c.ledger.dequeue(learnt.ticket)
		c.ledger.release(learnt.name)
		c.gateway.Release(learnt.ports)
	}()
	for {
		job, err := c.prepare(body, options, learnt)
		if err != nil {
			return "", err
		}
		if job.reign == nil {
			return "", store.ErrNotPrimary
		}
		if learnt.ticket == nil {
			learnt.ticket = c.ledger.issue(job.spec.Placement.Wait)
		}
		job.bid.ticket, job.bid.keptName = learnt.ticket, learnt.name
		if err := c.tiePaths(ctx, job, learnt); err != nil {
			return "", err
		}
		claim, release, err := c.place(ctx, job)
		c.ledger.release(learnt.name) // a create that waits holds no name
		if err != nil {
			if job.paths.Reconsider() {
				continue
			}
			if err := c.awaitRoom(ctx, job, err); err != nil {
				c.recordRefusal(err)
				return "", learnt.explain(job, err)
			}
			continue
		}
		answer, err := c.createOn(ctx, claim, job)
		if err == nil {
			learnt.succeeded()
		}
		if err == nil || !c.learn(learnt, job, claim.engine(), err) {
			release()
			return answer, err
		}
		learnt.name = c.ledger.keepName(claim)
		release()
	}
}

// createOn takes a container from its claim to the client's answer.
func (c *Cluster) createOn(ctx context.Context, claim *claim, job *creation) (string, error) {
	e := claim.engine()
	e.Chosen()
	trail.Name(ctx, claim.name)
	if err := c.clearWay(job.reign.term, claim); err != nil {
		return "", cmp.Or(c.config.Store.Verify(ctx, job.reign.term), err) // or it failed because the term ended
	}
	if err := c.provide(ctx, e, job); err != nil {
		return "", err
	}
	// A primary that wakes from a pause still believes in its term, and in the room that it saw.
	if err := c.config.Store.Verify(ctx, job.reign.term); err != nil {
		return "", err
	}

	// From here on the outcome must be learnt, even if the client has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
	defer cancel()
	created, err := c.create(ctx, claim, job)
	if err != nil {
		return "", err
	}
	id := created.Get("Id").Str
	confirmed, err := c.confirm(ctx, claim, job, id)
	if err != nil {
		return "", err
	}
	return withWarnings(created, slices.Concat(job.warningsOn(e), confirmed, c.gateway.Warnings(e.Container(id)))), nil
}

// create has the engine make the container, and waits until the view has it.
func (c *Cluster) create(ctx context.Context, claim *claim, job *creation) (answer gjson.Result, err error) {
	e := claim.engine()
	query := url.Values{"name": {claim.name}}
	if job.Platform != "" {
		query.Set("platform", job.Platform)
	}
	if token, _ := claim.permit.token(); token != "" {
		query.Set(agent.PermitParameter, token)
	}
	call := engine.Call{Method: http.MethodPost, Path: "/containers/create", Version: job.APIVersion, Query: query}
	later := job.deferNetworks(e)
	c.adaptNetworkMode(job, e)
	job.spec.UseGPUs(claim.holding.GPUs.IDs)
	expected := e.ExpectCreate(claim.name)
	defer expected.Done()
	began, answered := time.Now(), e.TimeCreate()
	answer, err = e.FetchCreated(ctx, call.WithJSON(job.spec.Body(e.Status().CPUs)))
	answered()
	if err != nil {
		return answer, c.createFailed(ctx, claim, job, err)
	}
	e.Succeeded(engine.Create, began)
	id := answer.Get("Id").Str
	// This comes before the view has it, so that no client sees or starts what is to be undone.
	made, unread := expected.Peek(ctx, id)
	if made != nil && job.image.Missed(ctx, made) {
		changed := fault.Conflict("image %s was changed on node %s while the container was being made: try again", job.spec.Image, e.Name())
		return answer, c.undoFor(ctx, claim, id, fault.Also(changed, errStaleView))
	}
	if err := c.connectDeferred(ctx, claim, id, later); err != nil {
		return answer, err
	}
	c.decisions.Add(strings.Clone(id), job.explanation())
	if unread == nil {
		unread = showCreated(ctx, e, expected, answer, job, len(later) > 0)
	}
	if unread != nil {
		if e.Container(id) == nil { // The client would get an ID, and then be told that there is no such container.
			return answer, c.undoFor(ctx, claim, id, fault.Unavailable("the new container could not be read back: %v", unread))
		}
		c.ledger.doubt(claim)
	}
	return answer, nil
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

// showCreated updates the view with a new container, and with what came with it. It is
// connected if it has joined networks since it was made.
func showCreated(ctx context.Context, e *engine.Engine, expected *engine.Creation, answer gjson.Result, job *creation, connected bool) (err error) {
	id := answer.Get("Id").Str
	changed := []string{id}
	for _, dependency := range job.request.Dependencies {
		changed = append(changed, dependency.ID) // a link gives it another name
	}
	// An engine warns when it drops a limit.
	if len(changed) == 1 && !connected && !job.spec.LimitsVaryByNode() && len(answer.Get("Warnings").Array()) == 0 {
		err = expected.Read(ctx, id, &job.spec.Config, &job.spec.Host)
	} else {
		err = e.Refresh(ctx, changed...)
	}
	if container := e.Container(id); err == nil && container != nil && slices.ContainsFunc(container.Volumes, engine.IsID) {
		return e.RefreshResources(ctx, engine.Volume)
	}
	return err
}

// createFailed decides what a failure means for the claim and for a retry.
func (c *Cluster) createFailed(ctx context.Context, claim *claim, job *creation, err error) error {
	e := claim.engine()
	switch refusal, refused := errors.AsType[*engine.RefusalError](err); {
	case refused && refusal.Status == agent.StatusRevoked:
		c.ledger.dropPermit(claim)
		return fault.Also(fault.Unavailable("node %s: %v", e.Name(), err), errOvertaken)
	case engine.OutcomeUnknown(err):
		c.ledger.doubt(claim)
		return fault.Unavailable("%v; container %s may have been created, and its name is held until the node has been asked", err, claim.name)
	case errdefs.IsNotFound(err) && e.RefreshImages(ctx) == nil:
		// Another create may have brought the image back since the engine missed it.
		if !job.image.HeldBy(e) || strings.HasPrefix(err.Error(), "No such image") {
			return fault.Also(err, errStaleView)
		}
	}
	return err
}
