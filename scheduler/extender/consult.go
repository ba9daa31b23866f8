package extender

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/extender/internal/kube"
)

const (
	// scale converts an extender's scores, from 0 to 10, to a priority's, from 0 to 100.
	scale = 10
	// maxScore keeps an absurd score from overflowing the weighted sum. Scores beyond 10 count, as in Kubernetes.
	maxScore = 1e9
)

// Consult asks the extenders about the nodes that the last decision found to fit: their
// filters one after another, and then their scores all at once. It fails if ctx ends, or
// if the filter of an extender that is not ignorable does.
func (a *Advice) Consult(ctx context.Context) error {
	defer func(start time.Time) { a.spent += time.Since(start) }(time.Now())
	c := consultation{Advice: a, nodes: a.unasked, spentOn: map[*adviser]time.Duration{}}
	a.unasked = nil
	for _, n := range c.nodes {
		c.objections[n.Name()] = ""
	}
	for _, e := range slices.Clone(c.advisers) {
		if err := c.filter(ctx, e); err != nil && !e.config.Ignorable {
			c.forgetUnfiltered()
			return fmt.Errorf("%s: %w", e.name, err)
		} else if err != nil {
			c.dismiss(e, err)
		}
	}
	c.prioritize(ctx)
	return ctx.Err()
}

// A consultation is one round of calls to the extenders.
type consultation struct {
	*Advice
	nodes   []kube.Node // those that no extender has refused
	spentOn map[*adviser]time.Duration
}

func (c *consultation) question(e *adviser) kube.Question {
	return kube.Question{Pod: c.pod, Nodes: c.nodes, NamesOnly: e.config.NodeCacheCapable}
}

// timeLeft returns a context that ends when e has used up its timeout.
func (c *consultation) timeLeft(ctx context.Context, e *adviser) (context.Context, context.CancelFunc) {
	timeout := e.config.HTTPTimeout
	return context.WithTimeoutCause(ctx, timeout-c.spentOn[e], fmt.Errorf("no answer within %s", timeout))
}

func (c *consultation) filter(ctx context.Context, e *adviser) error {
	if e.config.FilterVerb == "" || len(c.nodes) == 0 {
		return nil
	}
	ctx, cancel := c.timeLeft(ctx, e)
	defer cancel()
	start := time.Now()
	refused, err := e.client.Filter(ctx, e.config.FilterVerb, c.question(e))
	c.spentOn[e] = time.Since(start)

	for name, reason := range refused {
		c.objections[name] = "failed " + e.name
		if reason != "" {
			c.objections[name] += " (" + reason + ")"
		}
	}
	c.nodes = slices.DeleteFunc(c.nodes, func(n kube.Node) bool { return c.objections[n.Name()] != "" })
	return err
}

// forgetUnfiltered marks the remaining nodes as not asked about. Otherwise a caller that decides again
// after a failure would find them passed, though the extender never answered.
func (c *consultation) forgetUnfiltered() {
	for _, n := range c.nodes {
		delete(c.objections, n.Name())
	}
}

func (c *consultation) prioritize(ctx context.Context) {
	if len(c.nodes) < 2 {
		return
	}
	failures := make([]error, len(c.advisers))
	var calls sync.WaitGroup
	for i, e := range c.advisers {
		if e.config.PrioritizeVerb != "" && !e.failedToScore {
			calls.Go(func() { failures[i] = c.score(ctx, e) })
		}
	}
	calls.Wait()
	for i, e := range c.advisers {
		if failures[i] != nil {
			e.failedToScore = true
			c.warnings = append(c.warnings, fmt.Sprintf("%s gave no scores: %v", e.name, failures[i]))
		}
	}
}

func (c *consultation) score(ctx context.Context, e *adviser) error {
	ctx, cancel := c.timeLeft(ctx, e)
	defer cancel()
	scores, err := e.client.Prioritize(ctx, e.config.PrioritizeVerb, c.question(e))
	for name, score := range scores {
		e.scores[name] = scale * max(-maxScore, min(score, maxScore))
	}
	return err
}

// dismiss leaves an ignorable extender out of the rest of the advice, so that a dead
// one costs its timeout once.
func (c *consultation) dismiss(e *adviser, cause error) {
	c.advisers = slices.DeleteFunc(c.advisers, func(other *adviser) bool { return other == e })
	c.warnings = append(c.warnings, fmt.Sprintf("%s was ignored: %v", e.name, cause))
}
