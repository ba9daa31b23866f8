package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestWithTheScheduler(t *testing.T) {
	server := httptest.NewServer(handler())
	defer server.Close()
	shared := &node.Node{Name: "shared", Health: 100}
	search := &node.Node{Name: "search-1", Health: 100, Labels: map[string]string{"team": "search"}}
	billing := &node.Node{Name: "billing-1", Health: 100, Labels: map[string]string{"team": "billing"}}
	// Left to itself, the strategy would choose search-1 and then shared.
	shared.Add(&node.Container{})
	billing.Add(&node.Container{})
	billing.Add(&node.Container{})
	all := []*node.Node{shared, search, billing}

	for _, tc := range []struct {
		name, team string
		nodes      []*node.Node
		namesOnly  bool
		want       string // the winner, or the end of the error
	}{
		{name: "a team's own node comes first", team: "billing", nodes: all, want: "billing-1"},
		{name: "a team without nodes shares", team: "games", nodes: all, want: "shared"},
		{name: "so does no team", nodes: all, want: "shared"},
		{name: "no node is left", team: "games", nodes: []*node.Node{search}, want: "(kept for team search)"},
		{name: "names are not enough", nodes: all, namesOnly: true, want: "filter answered with status 400"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s, err := scheduler.New(scheduler.Config{Extenders: []extender.Config{
				{URLPrefix: server.URL, FilterVerb: "filter", PrioritizeVerb: "prioritize", NodeCacheCapable: tc.namesOnly},
			}})
			if err != nil {
				t.Fatal(err)
			}
			req := &node.Request{Container: node.Container{Labels: map[string]string{"team": tc.team}}}
			switch d, err := s.Schedule(t.Context(), req, tc.nodes); {
			case err != nil && !strings.HasSuffix(err.Error(), tc.want):
				t.Errorf("got %v, want %s", err, tc.want)
			case err == nil && (d.Node.Name != tc.want || len(d.Warnings) > 0):
				t.Errorf("chose %s with warnings %q, want %s", d.Node.Name, d.Warnings, tc.want)
			}
		})
	}
}
