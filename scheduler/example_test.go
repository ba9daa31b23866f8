package scheduler_test

import (
	"context"
	"fmt"
	"log"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func Example() {
	s, err := scheduler.New(scheduler.Config{Strategy: "binpack"})
	if err != nil {
		log.Fatal(err)
	}
	nodes := []*node.Node{
		{Name: "large", Health: 100, Capacity: node.Resources{Memory: 5 << 30}},
		{Name: "small", Health: 100, Capacity: node.Resources{Memory: 2 << 30}},
	}
	req := &node.Request{Container: node.Container{Resources: node.Resources{Memory: 2 << 30}}}

	for {
		decision, err := s.Schedule(context.Background(), req, nodes)
		if err != nil {
			fmt.Println(err)
			break
		}
		decision.Node.Add(&decision.Container) // the scheduler itself changes no node
		fmt.Println(decision.Node.Name)
	}
	// Output:
	// small
	// large
	// large
	// no resources available to schedule container: 0/2 nodes fit: 2 lack memory (want 2 GiB, most free 1 GiB)
}

func Example_customFilter() {
	tenancy := filter.Filter{Name: "tenancy", Rules: func(req *node.Request) []filter.Rule {
		team := req.Labels["team"]
		return []filter.Rule{{
			Met:     func(n *node.Node) bool { return n.Labels["team"] == team },
			Explain: func([]*node.Node) string { return "not lent to team " + team },
		}}
	}}
	s, err := scheduler.New(scheduler.Config{CustomFilters: []filter.Filter{tenancy}})
	if err != nil {
		log.Fatal(err)
	}
	nodes := []*node.Node{
		{Name: "a", Health: 100, Labels: map[string]string{"team": "search"}},
		{Name: "b", Health: 100, Labels: map[string]string{"team": "billing"}},
	}

	for _, team := range []string{"billing", "games"} {
		req := &node.Request{Container: node.Container{Labels: map[string]string{"team": team}}}
		if decision, err := s.Schedule(context.Background(), req, nodes); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(decision.Node.Name)
		}
	}
	// Output:
	// b
	// no resources available to schedule container: 0/2 nodes fit: 2 not lent to team games
}

func Example_customPriority() {
	cheap := strategy.Priority{Name: "cheap", Prepare: func(*node.Request, strategy.Field) strategy.Scorer {
		return func(n *node.Node) float64 {
			cents, err := strconv.Atoi(n.Labels["cents-per-hour"])
			if err != nil {
				return 0
			}
			return float64(100 - cents)
		}
	}}
	s, err := scheduler.New(scheduler.Config{Priorities: []scheduler.WeightedPriority{{Priority: cheap, Weight: 2}}})
	if err != nil {
		log.Fatal(err)
	}
	nodes := []*node.Node{
		{Name: "on-demand", Health: 100, Labels: map[string]string{"cents-per-hour": "40"}},
		{Name: "spot", Health: 100, Labels: map[string]string{"cents-per-hour": "12"}},
	}

	decision, err := s.Schedule(context.Background(), &node.Request{}, nodes)
	if err != nil {
		log.Fatal(err)
	}
	for _, verdict := range decision.Verdicts { // the winner is first
		fmt.Printf("%s: %.0f\n", verdict.Node, verdict.Total)
		for _, score := range verdict.Scores {
			fmt.Printf("  %s %.0f x %.0f\n", score.Priority, score.Value, score.Weight)
		}
	}
	// Output:
	// spot: 259
	//   spread 83 x 1
	//   cheap 88 x 2
	// on-demand: 203
	//   spread 83 x 1
	//   cheap 60 x 2
}

func Example_customStrategy() {
	newest := strategy.Priority{Name: "newest", Prepare: func(*node.Request, strategy.Field) strategy.Scorer {
		return func(n *node.Node) float64 {
			year, _ := strconv.Atoi(n.Labels["bought"])
			return float64(year)
		}
	}}
	s, err := scheduler.New(scheduler.Config{Strategy: "newest", CustomStrategies: []strategy.Priority{newest}})
	if err != nil {
		log.Fatal(err)
	}
	nodes := []*node.Node{
		{Name: "old", Health: 100, Labels: map[string]string{"bought": "2019"}},
		{Name: "new", Health: 100, Labels: map[string]string{"bought": "2024"}},
		{Name: "flaky", Health: 67, Labels: map[string]string{"bought": "2026"}},
	}

	decision, err := s.Schedule(context.Background(), &node.Request{}, nodes)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision.Node.Name, "wins")
	for _, verdict := range decision.Verdicts[1:] {
		fmt.Println(verdict.Node, "lost on", verdict.LostOn)
	}
	// Output:
	// new wins
	// old lost on weighted sum
	// flaky lost on health
}
