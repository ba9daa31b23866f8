package scheduler

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestImageBreaksTiesBeforeTurns(t *testing.T) {
	s, nodes := newScheduler(t, Config{}), nodetest.Nodes(4)
	nodes[1].SetImages([]string{"redis"})
	nodes[3].SetImages([]string{"redis"})
	var got []string
	for _, image := range []string{"redis", "redis", "redis", "nginx", "nginx", "nginx"} {
		got = append(got, winner(s, &node.Request{Image: node.Image{Name: image}}, nodes))
	}
	if got, want := strings.Join(got, " "), "n2 n4 n2 n3 n4 n1"; got != want {
		t.Errorf("chose %s, want %s", got, want)
	}
}

func TestCachesBreakTiesBeforeTheImageAndDoNoMore(t *testing.T) {
	s, nodes := newScheduler(t, Config{}), nodetest.Nodes(4)
	nodes[0].SetImages([]string{"redis"})
	nodes[1].ID, nodes[2].ID = "one", "two"
	req := &node.Request{Image: node.Image{Name: "redis"}, Caches: map[string]int{"one": 1, "two": 2}}
	var got []string
	for _, filled := range []int{2, 1, 0, 3} {
		got = append(got, winner(s, req, nodes))
		nodes[filled].Add(&node.Container{})
	}
	if got, want := strings.Join(got, " "), "n3 n2 n1 n4"; got != want {
		t.Errorf("chose %s, want %s", got, want)
	}
}

func TestLargeImageDrawsContainersOnlyIfAskedTo(t *testing.T) {
	for _, tc := range []struct {
		weight float64
		want   [3]int
	}{
		{0, [3]int{10, 10, 10}},
		{1, [3]int{0, 30, 0}},
	} {
		var config Config
		if tc.weight > 0 {
			config.Priorities = []WeightedPriority{weighted("image-locality", tc.weight)}
		}
		s, nodes := newScheduler(t, config), nodetest.Nodes(3)
		nodes[1].SetImages([]string{"big"})
		for range 30 {
			placeOn(t, s, &node.Request{Image: node.Image{Name: "big", Size: gib}}, nodes)
		}
		if got := [3]int{nodes[0].Containers(), nodes[1].Containers(), nodes[2].Containers()}; got != tc.want {
			t.Errorf("at weight %v the nodes got %v, want %v", tc.weight, got, tc.want)
		}
	}
}

func TestTieBreakSurvivesTheHeaviestDefaults(t *testing.T) {
	s, nodes := newScheduler(t, Config{}), nodetest.Nodes(2)
	req := &node.Request{
		Container: using(0, 80), Constraints: nodetest.Expressions(t, "node==~n*"),
		Preferred: map[string]bool{"": true}, Spread: []string{"node"},
	}
	req.Group = "web"
	nodes[1].Add(&node.Container{})
	for count := range 100 {
		if got := winner(s, req, nodes); got != "n1" {
			t.Fatalf("chose %s, which has %d containers against %d", got, count+1, count)
		}
		nodes[0].Add(&node.Container{})
		nodes[1].Add(&node.Container{})
	}
}

func TestSpreadingOverZonesOutweighsBinpack(t *testing.T) {
	s, nodes := newScheduler(t, Config{Strategy: "binpack"}), nodetest.Nodes(4)
	for i, zone := range []string{"a", "a", "a", "b"} {
		nodes[i].Labels["zone"] = zone
	}
	req := &node.Request{Container: using(mib), Spread: []string{"zone"}}
	req.Group = "web"
	for range 10 {
		placeOn(t, s, req, nodes)
	}
	if first, last := nodes[0].Containers(), nodes[3].Containers(); first != 5 || last != 5 {
		t.Errorf("n1 got %d and n4 got %d, want 5 each", first, last)
	}
}
