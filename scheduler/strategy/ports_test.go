package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestUncontestedPorts(t *testing.T) {
	tcp := func(first, last uint16) node.Port { return node.Port{First: first, Last: last} }
	// Both have an exited container on 80, and the second a running one on 81.
	a, b := &node.Node{}, &node.Node{}
	exited := &node.Container{Ports: []node.Port{tcp(80, 80)}, Released: true}
	a.Add(exited)
	b.Add(exited)
	b.Add(&node.Container{Ports: []node.Port{tcp(81, 81)}})

	for _, tc := range []struct {
		name  string
		ports []node.Port
		want  []float64
	}{
		{"none", nil, nil},
		{"left to the engine", []node.Port{tcp(0, 0)}, nil},
		{"another port", []node.Port{tcp(443, 443)}, []float64{100, 100}},
		{"another protocol", []node.Port{{Protocol: "udp", First: 80, Last: 80}}, []float64{100, 100}},
		{"one of two is contested", []node.Port{tcp(443, 443), tcp(80, 80)}, []float64{0, 0}},
		{"a range", []node.Port{tcp(80, 81)}, []float64{100, 0}}, // 2 - 1 ports are left, and 2 - 2
	} {
		t.Run(tc.name, func(t *testing.T) {
			checkScores(t, UncontestedPorts(), &node.Request{Container: node.Container{Ports: tc.ports}}, allFit(a, b), tc.want)
		})
	}
}
