package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// slowDecision is how long a decision may take before its trace is logged.
const slowDecision = 100 * time.Millisecond

// errExtender marks a decision that could not be made without an extender's answer.
var errExtender = errors.New("an extender has failed")

// purpose says what a node is chosen for.
type purpose int

const (
	// claimRoom is for a create. It claims the name and the room, and pins the needs to the node.
	claimRoom purpose = iota
	// pinNeeds is for a build, which has no image and reserves nothing.
	pinNeeds
	// dryRun changes nothing, and takes it for granted that a missing image would be pulled.
	dryRun
)

// choice is the result of step 3. After a refusal it has no engine, but still tells of the last decision.
type choice struct {
	ledger.Choice
	scheduler *scheduler.Scheduler
	engine    *view.Engine
	unpin     func() // nil after a dry run
}

// chooser chooses nodes.
type chooser struct {
	classic  bool
	ledger   *ledger.Ledger
	pins     *locality.Pins
	engines  *view.Roster
	metrics  *metrics.Metrics
	log      logrus.FieldLogger
	warnings *rate.Sometimes // of extenders that fail
}

// choose finds the best node for the needs. Decisions are made under locks, so when the scheduler wants to
// hear its extenders, they are asked with none held, and the decision is made again.
func (c *chooser) choose(ctx context.Context, needs *needs, purpose purpose) (choice, error) {
	needs.Advice, needs.DryRun = new(extender.Advice), purpose == dryRun
	for {
		chosen, err := c.chooseNow(needs, purpose)
		chosen.scheduler = needs.Scheduler
		if !errors.Is(err, scheduler.ErrMustConsult) {
			if chosen.Decision != nil && purpose != dryRun {
				c.record(chosen.Decision)
			}
			return chosen, err
		}
		if err := needs.Advice.Consult(ctx); err != nil {
			return chosen, fault.Also(fault.Unavailable("cannot choose a node: %v", err), errExtender)
		}
		// The ledger may have added digits to a made-up name, and the extenders know the container by the result.
		needs.SuggestedName = cmp.Or(chosen.Request.Name, needs.SuggestedName)
	}
}

// chooseNow makes one decision, with every need where it is at this moment. The survey finds those places, and
// locks them until it ends. Pinning then tells other creates that a new volume or network will be on this node.
func (c *chooser) chooseNow(needs *needs, purpose purpose) (chosen choice, err error) {
	survey := c.pins.Survey(needs.locality)
	defer survey.End()
	order := needs.Order
	if err := c.restrict(&order, survey.Located); err != nil {
		return chosen, err
	}
	if needs.image == nil {
		chosen, err = c.ask(order, false)
	} else {
		for _, interpreted := range interpretations(order.Request, c.classic) {
			order.Request = interpreted
			if chosen, err = c.chooseWithImage(order, needs.image, purpose); !ledger.IsRefusal(err) {
				break
			}
		}
		err = withWayOut(err, survey.Located)
	}
	if err == nil && purpose != dryRun {
		chosen.unpin = survey.Pin(chosen.engine)
	}
	return chosen, err
}

// chooseWithImage chooses among the nodes that can run the image. If only the image is in the way, a create
// gets an engine's 404, on which the client pulls the image with its own credentials.
func (c *chooser) chooseWithImage(order ledger.Order, image *images.Choice, purpose purpose) (choice, error) {
	if len(image.Candidates()) > 0 {
		runnable := order
		runnable.Request = requireImage(order.Request, image, c.engines)
		if chosen, err := c.ask(runnable, purpose == claimRoom); !ledger.IsRefusal(err) {
			return chosen, err
		}
	}
	// Ask again without the image, and claim nothing, to tell a lack of room from a missing image.
	chosen, err := c.ask(order, false)
	if err != nil || purpose != claimRoom {
		return chosen, err
	}
	if image.RunsOn(chosen.engine) { // Room was made between the two decisions.
		return c.chooseWithImage(order, image, purpose)
	}
	if err := image.MissingOn(chosen.engine); !c.classic || !errdefs.IsNotFound(err) {
		return chosen, err
	}
	return c.ask(order, true) // As in Classic Swarm, the chosen node pulls the image.
}

// ask has the ledger run the scheduler. With claim, the ledger also claims the name and the room on the chosen node.
func (c *chooser) ask(order ledger.Order, claim bool) (chosen choice, err error) {
	if claim {
		chosen.Choice, err = c.ledger.Place(order)
	} else {
		chosen.Choice, err = c.ledger.Preview(order)
	}
	if err != nil {
		return chosen, err
	}
	if chosen.engine = c.engines.ByID(chosen.Decision.Node.ID); chosen.engine == nil {
		c.ledger.Release(chosen.Claim)
		left := fault.Unavailable("node %s has just left the cluster: try again", chosen.Decision.Verdicts[0].Node)
		return chosen, fault.Also(left, errOvertaken)
	}
	return chosen, nil
}

// requireImage returns r, limited to the nodes that have a platform for which the image exists.
func requireImage(r node.Request, image *images.Choice, engines *view.Roster) node.Request {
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

// restrict turns the locality of a container's needs into requirements and preferences for the scheduler.
// It refuses needs that no node could meet, in clearer words than a count of unfit nodes would give. For a
// create that does not wait, that includes needs whose nodes are all down.
func (c *chooser) restrict(order *ledger.Order, located []locality.Located) error {
	order.Requirements = slices.Clip(order.Requirements)
	require := func(unmet string, met func(*node.Node) bool) {
		order.Requirements = append(order.Requirements, node.Requirement{Unmet: unmet, Met: met})
	}
	var fixed []locality.Located // the things that exist, and so hold the container to their nodes
	for _, need := range located {
		if need.Strength == locality.Warm {
			order.Caches, need.On = withCache(order.Caches, need.On), nil // It holds the container to none of them.
		}
		switch {
		case need.Strength == locality.Preferred:
			order.Preferred = narrow(order.Preferred, need.On)
		case len(need.On) > 0:
			fixed = append(fixed, need)
		case need.Suits != nil: // The thing is nowhere yet, and will be made on any node that suits it.
			require("could not have "+need.Subject, onEngine(c.engines, need.Suits))
		}
	}
	if len(fixed) == 0 {
		return nil
	}

	common, err := commonNodes(fixed)
	if err != nil {
		return err
	}
	unique := slices.IndexFunc(fixed, func(need locality.Located) bool { return need.Strength == locality.Unique })
	if len(common) > 1 && unique >= 0 {
		// Two volumes of one name have different data, so load and health must not decide between them.
		if possible := allowed(c.ledger, &order.Request, common); len(possible) > 1 {
			return fault.Invalid("%s is ambiguous: %s each have one; "+
				"name it with its node, as in NODE/NAME, or add a constraint",
				fixed[unique].Subject, view.Names(possible))
		}
	}
	for _, need := range fixed {
		on := idsOf(need.On)
		require("lacked "+need.String(), func(n *node.Node) bool { return on[n.ID] })
	}
	// This comes last, because Reachable returns nil if the node has recovered this very moment.
	if order.Ticket == nil && !slices.ContainsFunc(common, (*view.Engine).Healthy) {
		rarest := slices.MinFunc(fixed, func(a, b locality.Located) int { return len(a.On) - len(b.On) })
		return view.Reachable(common[0], rarest.Subject)
	}
	return nil
}

// commonNodes returns the nodes that have all of the things.
func commonNodes(fixed []locality.Located) ([]*view.Engine, error) {
	common, narrowedBy := slices.Clone(fixed[0].On), fixed[0]
	for _, need := range fixed[1:] {
		on, before := idsOf(need.On), len(common)
		if common = slices.DeleteFunc(common, func(e *view.Engine) bool { return !on[e.ID] }); len(common) == 0 {
			apart := fault.Invalid("a container runs on one node, and cannot have both %s and %s", narrowedBy, need)
			apart = fault.Also(apart, errApart)
			if need.WayOut != "" {
				apart = Advise(apart, ": "+need.WayOut)
			}
			return nil, apart
		}
		if len(common) < before {
			narrowedBy = need
		}
	}
	return common, nil
}

// withWayOut adds to a refusal how to loosen the first need that held the container to some nodes.
func withWayOut(err error, located []locality.Located) error {
	i := slices.IndexFunc(located, func(need locality.Located) bool { return need.WayOut != "" && len(need.On) > 0 })
	if i < 0 || !ledger.IsRefusal(err) {
		return err
	}
	return Advise(err, fmt.Sprintf("; it needs %s: %s", located[i], located[i].WayOut))
}

// narrow returns the preferred nodes that are also among the engines. If there are none, the earlier
// preference stands.
func narrow(preferred map[string]bool, engines []*view.Engine) map[string]bool {
	both := idsOf(engines)
	if len(preferred) > 0 {
		maps.DeleteFunc(both, func(id string, _ bool) bool { return !preferred[id] })
	}
	if len(both) == 0 {
		return preferred
	}
	return both
}

// withCache counts one more cache on each of the engines.
func withCache(caches map[string]int, engines []*view.Engine) map[string]int {
	if caches == nil {
		caches = make(map[string]int, len(engines))
	}
	for _, e := range engines {
		caches[e.ID]++
	}
	return caches
}

func idsOf(engines []*view.Engine) map[string]bool {
	ids := make(map[string]bool, len(engines))
	for _, e := range engines {
		ids[e.ID] = true
	}
	return ids
}

// allowed is [ledger.Ledger.Allowed] for engines.
func allowed(l *ledger.Ledger, r *node.Request, engines []*view.Engine) []*view.Engine {
	refs := make([]ledger.NodeRef, len(engines))
	for i, e := range engines {
		refs[i] = ledger.NodeRef{ID: e.ID, Name: e.Name()}
	}
	ids := l.Allowed(r, refs)
	return slices.DeleteFunc(slices.Clone(engines), func(e *view.Engine) bool { return !ids[e.ID] })
}
