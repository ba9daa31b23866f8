package strategy

import (
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A site is a node's labels, and how many members of the group "web" it has.
type site struct {
	zone, rack string
	members    int
	unfit      bool
}

// fieldOf also gives each node containers that must not be counted.
func fieldOf(sites []site) (field Field) {
	for i, s := range sites {
		n := &node.Node{Name: "n" + strconv.Itoa(i), Labels: map[string]string{"zone": s.zone, "rack": s.rack}}
		n.Add(&node.Container{Group: "db"})
		n.Add(&node.Container{Group: "web", Released: true})
		for range s.members {
			n.Add(&node.Container{Group: "web"})
		}
		field.All = append(field.All, n)
		if !s.unfit {
			field.Fitting = append(field.Fitting, n)
		}
	}
	return field
}

func TestGroupSpread(t *testing.T) {
	for _, tc := range []struct {
		name, group string
		sites       []site
		want        []float64
	}{
		{"no group", "", []site{{members: 1}}, nil},
		{"the first member", "web", []site{{zone: "a"}, {}}, []float64{100, 100}},
		{
			"no zones", "web",
			[]site{{members: 4}, {members: 1}, {}},
			[]float64{0, 75, 100}, // (4-4)/4, (4-1)/4, (4-0)/4
		},
		{
			"the zone counts double", "web",
			[]site{{zone: "a", members: 4}, {zone: "a"}, {zone: "b", members: 1}},
			[]float64{0, 33.33, 75}, // (0 + 2*0)/3, (100 + 2*0)/3, (75 + 2*75)/3
		},
		{
			"a node without a zone stands alone", "web",
			[]site{{zone: "a", members: 2}, {zone: "a", members: 1}, {members: 1}},
			[]float64{0, 16.67, 50}, // (0 + 2*0)/3, (50 + 2*0)/3, (2-1)/2
		},
		{
			"only fitting nodes count", "web",
			[]site{{zone: "a", members: 9, unfit: true}, {zone: "a"}, {zone: "b", members: 1}},
			[]float64{100, 0}, // (100 + 2*100)/3, (0 + 2*0)/3
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			checkScores(t, GroupSpread(), &node.Request{Container: node.Container{Group: tc.group}}, fieldOf(tc.sites), tc.want)
		})
	}
}
