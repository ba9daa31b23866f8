package strategy

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestByName(t *testing.T) {
	for _, name := range Names() {
		if p, err := ByName(name); err != nil || p.Name != name {
			t.Errorf("ByName(%q) = %q, %v", name, p.Name, err)
		}
	}
	if p, err := ByName("binpacking"); err != nil || p.Name != "binpack" {
		t.Errorf("the alias binpacking gives %q, %v", p.Name, err)
	}
	const want = `unknown strategy "pack": choose one of spread, binpack, random`
	if _, err := ByName("pack"); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestUsage(t *testing.T) {
	n := &node.Node{Capacity: node.Resources{NanoCPUs: 3e9, Memory: 1000}}
	n.Add(&node.Container{Resources: node.Resources{NanoCPUs: 1e9, Memory: 250}})

	for want, used := range map[node.Resources]int{
		{}:                           200, // 100 + 100
		{Memory: 9}:                  125, // 100 + 259*100/1000
		{NanoCPUs: 1e9}:              166, // 2*100/3 + 100
		{NanoCPUs: 5e8, Memory: 750}: 150, // 1.5*100/3 + 1000*100/1000
	} {
		if got := usage(n, want); got != used {
			t.Errorf("usage for %+v is %d, want %d", want, got, used)
		}
	}
}

func TestRandomIsEvenAndRepeatable(t *testing.T) {
	draw := func(seed uint64) []int {
		random, wins := Random(seed), make([]int, 3)
		for range 3000 {
			score := random.Prepare(&node.Request{}, Field{})
			scores := []float64{score(&node.Node{}), score(&node.Node{}), score(&node.Node{})}
			wins[slices.Index(scores, slices.Max(scores))]++
		}
		return wins
	}
	wins := draw(1)
	if slices.Min(wins) < 900 || slices.Max(wins) > 1100 {
		t.Errorf("wins are %v, want about 1000 each", wins)
	}
	if !slices.Equal(wins, draw(1)) || slices.Equal(wins, draw(2)) {
		t.Error("the seed does not decide the draws")
	}
}
