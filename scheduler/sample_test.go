package scheduler

import (
	"errors"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestSampleSize(t *testing.T) {
	for _, tc := range []struct {
		name              string
		nodes, percentage int
		req               node.Request
		examined, fitting int
	}{
		{name: "off", nodes: 400, examined: 400, fitting: 400},
		{name: "all", nodes: 400, percentage: 100, examined: 400, fitting: 400},
		{name: "half", nodes: 400, percentage: 50, examined: 200, fitting: 200},
		{name: "at least 100", nodes: 400, percentage: 1, examined: 100, fitting: 100},
		{name: "a small cluster", nodes: 99, percentage: 1, examined: 99, fitting: 99},
		{
			name: "only fitting nodes count", nodes: 400, percentage: 1,
			req: node.Request{Constraints: nodetest.Expressions(t, "node==/[02468]$/")}, examined: 200, fitting: 100,
		},
		{
			name: "the last node is found", nodes: 400, percentage: 1,
			req: node.Request{Constraints: nodetest.Expressions(t, "node==n400")}, examined: 400, fitting: 1,
		},
		{
			name: "a soft expression", nodes: 400, percentage: 1,
			req: node.Request{Affinities: nodetest.Expressions(t, "image==~redis")}, examined: 400, fitting: 400,
		},
		{
			name: "a preferred node", nodes: 400, percentage: 1,
			req: node.Request{Preferred: map[string]bool{"x": true}}, examined: 400, fitting: 400,
		},
		{
			name: "spreading", nodes: 400, percentage: 1, req: node.Request{Spread: []string{"zone"}}, examined: 400,
			fitting: 400,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			d := decide(t, newScheduler(t, Config{PercentageOfNodesToScore: tc.percentage}), &tc.req, nodetest.Nodes(tc.nodes))
			if d.Examined != tc.examined || d.Fitting != tc.fitting {
				t.Errorf("examined %d and scored %d, want %d and %d", d.Examined, d.Fitting, tc.examined, tc.fitting)
			}
		})
	}
}

func TestSamplesReachEveryNode(t *testing.T) {
	s, nodes := newScheduler(t, Config{PercentageOfNodesToScore: 1}), nodetest.Nodes(250)
	for range nodes {
		placeOn(t, s, &node.Request{}, nodes)
	}
	for _, n := range nodes {
		if n.Containers() != 1 {
			t.Errorf("%s got %d containers, want 1", n.Name, n.Containers())
		}
	}
}

func TestSampleSurvivesAShrinkingCluster(t *testing.T) {
	s, nodes := newScheduler(t, Config{PercentageOfNodesToScore: 50}), nodetest.Nodes(400)
	decide(t, s, &node.Request{}, nodes) // stops at 200
	if d := decide(t, s, &node.Request{}, nodes[:150]); d.Fitting != 100 {
		t.Errorf("scored %d nodes, want 100", d.Fitting)
	}
}

func TestRefusalCoversMoreThanASample(t *testing.T) {
	s := newScheduler(t, Config{PercentageOfNodesToScore: 1})
	_, err := s.Schedule(t.Context(), &node.Request{Container: using(5 * gib)}, nodetest.Nodes(400))
	if fit, ok := errors.AsType[*FitError](err); !ok || len(fit.Refusals[0].Nodes) != 400 {
		t.Errorf("got %v, want 400 nodes refused", err)
	}
}
