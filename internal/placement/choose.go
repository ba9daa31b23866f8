package placement

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// slowDecision is how long a decision may take before its trace is logged.
const slowDecision = 100 * time.Millisecond

var errExtender = errors.New("an extender has failed")

// purpose says what a node is chosen for.
type purpose int

const (
	// claimRoom is for a create. It claims the name and the room, and pins the needs to the node.
	claimRoom purpose = iota
	// pinNeeds is for a build, which reserves nothing.
	pinNeeds
	// dryRun changes nothing, and takes it for granted that a missing image would be pulled.
	dryRun
)

// choice is the result of step 3. After a refusal it has no engine, but still tells of the last decision.
type choice struct {
	ledger.Choice
	scheduler *scheduler.Scheduler
	engine    *engine.Engine
	unpin     func() // nil after a dry run
}

// chooser chooses nodes.
type chooser struct {
	classic  bool
	ledger   *ledger.Ledger
	pins     *locality.Pins
	engines  *roster.Roster
	metrics  *metrics.Metrics
	log      logrus.FieldLogger
	warnings *rate.Sometimes // of extenders that fail
}

// choose finds the best node for the needs. Decisions are made under locks, so when the scheduler wants to
// hear its extenders, they are asked with none held, and the decision is made again.
func (c *chooser) choose(ctx context.Context, needs *needs, purpose purpose) (choice, error) {
	attempt := needs.Scheduler.NewAttempt()
	attempt.DryRun = purpose == dryRun
	for {
		chosen, err := c.chooseNow(needs, attempt, purpose)
		chosen.scheduler = needs.Scheduler
		if !errors.Is(err, scheduler.ErrMustConsult) {
			if chosen.Decision != nil && purpose != dryRun {
				c.record(chosen.Decision)
			}
			return chosen, err
		}
		if err := attempt.Consult(ctx); err != nil {
			return chosen, fault.Also(fault.Unavailable("cannot choose a node: %v", err), errExtender)
		}
	}
}

// chooseNow makes one decision, with every need where it is at this moment.
func (c *chooser) chooseNow(needs *needs, attempt *scheduler.Attempt, purpose purpose) (chosen choice, err error) {
	survey := c.pins.Survey(needs.locality)
	defer survey.End()
	order := needs.Order
	if err := c.restrict(&order, survey.Located); err != nil {
		return chosen, err
	}
	for _, order.Request = range interpretations(order.Request, c.classic) {
		if chosen, err = c.chooseWithImage(order, needs.image, attempt, purpose); !ledger.IsRefusal(err) {
			break
		}
	}
	if err == nil && purpose != dryRun {
		chosen.unpin = survey.Pin(chosen.engine)
	}
	return chosen, withWayOut(err, survey.Located)
}

// chooseWithImage chooses among the nodes that can run the image. If only the image is in the way, a create
// gets an engine's 404, on which the client pulls the image with its own credentials.
func (c *chooser) chooseWithImage(
	order ledger.Order, image *images.Choice, attempt *scheduler.Attempt, purpose purpose,
) (choice, error) {
	if image != nil && len(image.Candidates()) > 0 {
		runnable := order
		runnable.Request = requireImage(order.Request, image, c.engines)
		if chosen, err := c.ask(runnable, attempt, purpose == claimRoom); !ledger.IsRefusal(err) {
			return chosen, err
		}
	}
	chosen, err := c.ask(order, attempt, false)
	if err != nil || purpose != claimRoom {
		return chosen, err
	}
	if image.RunsOn(chosen.engine) { // Room was made between the two decisions.
		return c.chooseWithImage(order, image, attempt, purpose)
	}
	if err := image.MissingOn(chosen.engine); !c.classic || !errdefs.IsNotFound(err) {
		return chosen, err
	}
	return c.ask(order, attempt, true) // As in Classic Swarm, the chosen node pulls the image.
}

// ask has the ledger run the scheduler.
func (c *chooser) ask(order ledger.Order, attempt *scheduler.Attempt, claim bool) (chosen choice, err error) {
	if claim {
		chosen.Choice, err = c.ledger.Place(order, attempt)
	} else {
		chosen.Choice, err = c.ledger.Preview(order, attempt)
	}
	if err != nil {
		return chosen, err
	}
	if chosen.engine = c.engines.ByID(chosen.Decision.Node.ID); chosen.engine == nil {
		c.ledger.Release(chosen.Claim)
		return chosen, fault.Unavailable("node %s has just left the cluster: try again", chosen.Decision.Verdicts[0].Node)
	}
	return chosen, nil
}

// requireImage returns r, limited to the nodes that have a platform for which the image exists.
func requireImage(r node.Request, image *images.Choice, engines *roster.Roster) node.Request {
	key := []string{"runs"}
	for _, candidate := range image.Candidates() {
		key = append(key, candidate.Platform.String())
	}
	r.Requirements = append(slices.Clip(r.Requirements), node.Requirement{
		Unmet: "could not run the image's platform", Key: strings.Join(key, " "), Met: onEngine(engines, image.RunsOn),
	})
	return r
}

// interpretations returns the ways to read a request, to be tried in turn. There is one, except that
// Classic Swarm met all of a request's soft expressions or none of them.
func interpretations(r node.Request, classic bool) []node.Request {
	if !classic {
		return []node.Request{r}
	}
	split := func(expressions []node.Expression) (all, onlyHard []node.Expression) {
		for _, expression := range expressions {
			all = append(all, expression.Hard())
		}
		return all, slices.DeleteFunc(slices.Clone(expressions), node.Expression.Soft)
	}
	all, none := r, r
	all.Constraints, none.Constraints = split(r.Constraints)
	all.Affinities, none.Affinities = split(r.Affinities)
	all.Whitelists, none.Whitelists = split(r.Whitelists)
	return []node.Request{all, none}
}

// record puts a decision in the metrics, and in the log if it was slow or did without an extender.
func (c *chooser) record(d *scheduler.Decision) {
	for _, step := range d.Trace {
		c.metrics.Scheduled(step.Name, step.Duration)
	}
	for _, warning := range d.Warnings {
		c.warnings.Do(func() { c.log.Warnf("Placing without an extender: %s", warning) })
	}
	if took := d.Trace.Total(); took >= slowDecision {
		fields := logrus.Fields{"container": d.Container.Name, "nodes": d.Examined, "took": took.Round(time.Millisecond)}
		c.log.WithFields(fields).Warnf("Scheduling was slow: %s", d.Trace)
	}
}
