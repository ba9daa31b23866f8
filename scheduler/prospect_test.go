package scheduler

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestProspects(t *testing.T) {
	// n1 is busy, n2 is down, and n3 is small and idle.
	nodes := nodetest.Nodes(3)
	nodes[0].GPUs = []node.GPU{{Index: "0"}, {Index: "1"}}
	nodes[0].Labels = map[string]string{"zone": "eu"}
	nodes[0].SetImages([]string{"redis"})
	db := using(3*gib, 80)
	db.Name, db.GPUs = "db", node.GPUs{IDs: []string{"0"}}
	nodes[0].Add(&db)
	nodes[1].Health = 0
	nodes[2].Capacity.Memory = gib
	gpus := func(want node.GPUs) node.Request { return node.Request{Container: node.Container{GPUs: want}} }

	for _, tc := range []struct {
		name    string
		filters []string
		req     node.Request
		want    []Prospect
	}{
		{name: "anything", want: []Prospect{Now, Later, Now}},
		{name: "memory", req: node.Request{Container: using(2 * gib)}, want: []Prospect{Later, Later, Never}},
		{name: "a port", req: node.Request{Container: using(0, 80)}, want: []Prospect{Later, Later, Now}},
		{name: "a free GPU", req: gpus(node.GPUs{Count: 1}), want: []Prospect{Now, Never, Never}},
		{name: "all GPUs", req: gpus(node.GPUs{All: true}), want: []Prospect{Later, Never, Never}},
		{name: "too many GPUs", req: gpus(node.GPUs{Count: 3}), want: []Prospect{Never, Never, Never}},
		{
			name: "a constraint",
			req:  node.Request{Constraints: nodetest.Expressions(t, "zone==eu")},
			want: []Prospect{Now, Never, Never},
		},
		{
			name: "away from a container",
			req:  node.Request{Affinities: nodetest.Expressions(t, "container!=db")},
			want: []Prospect{Later, Later, Now},
		},
		{
			name: "beside a container",
			req:  node.Request{Container: using(2 * gib), Affinities: nodetest.Expressions(t, "container==db")},
			want: []Prospect{Later, Never, Never},
		},
		{
			name: "away from an image",
			req:  node.Request{Affinities: nodetest.Expressions(t, "image!=redis")},
			want: []Prospect{Never, Later, Now},
		},
		{
			name: "filters that are off", filters: []string{},
			req: node.Request{Constraints: nodetest.Expressions(t, "zone==eu")}, want: []Prospect{Now, Now, Now},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			prospect := newScheduler(t, Config{Filters: tc.filters}).Prospects(&tc.req)
			if got := []Prospect{prospect(nodes[0]), prospect(nodes[1]), prospect(nodes[2])}; !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
