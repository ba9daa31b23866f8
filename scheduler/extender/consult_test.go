package extender_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// consult wants Decide to ask for a consultation, and holds it.
func consult(t *testing.T, a *attempt, nodes []*node.Node) {
	t.Helper()
	if _, err := a.Decide(&node.Request{}, nodes); !errors.Is(err, scheduler.ErrMustConsult) {
		t.Fatalf("got %v, want ErrMustConsult", err)
	}
	if err := a.Consult(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// conclude wants Decide to choose a node.
func conclude(t *testing.T, a *attempt, nodes []*node.Node) *scheduler.Decision {
	t.Helper()
	d, err := a.Decide(&node.Request{}, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestExtendersFilterInTurnAndScoreTogether(t *testing.T) {
	// Neither gives its scores until the other has been asked for its own.
	meeting := make(chan struct{})
	meetAndSay := func(body string) answer {
		return func(w http.ResponseWriter, r *http.Request, _ []string) {
			select {
			case meeting <- struct{}{}:
			case <-meeting:
			case <-r.Context().Done():
			}
			w.Write([]byte(body))
		}
	}
	first := newFakeExtender(t, passingAllBut("n1"),
		meetAndSay(`[{"Host": "n3", "Score": 5}, {"Host": "n4", "Score": 3}]`))
	second := newFakeExtender(t, passingAllBut("n2"), meetAndSay(`[{"Host": "n4", "Score": 3}]`))
	d := decide(t, extendedBy(t, first.settings(), second.settings()), &node.Request{}, nodetest.Nodes(4))

	first.checkCalls(t, "filter n1 n2 n3 n4", "prioritize n3 n4")
	second.checkCalls(t, "filter n2 n3 n4", "prioritize n3 n4")
	var judged, steps []string
	for _, v := range d.Verdicts {
		judged = append(judged, v.Node)
	}
	for _, step := range d.Trace {
		steps = append(steps, step.Name)
	}
	if got, want := strings.Join(judged, " "), "n4 n3 n1 n2"; got != want || len(d.Warnings) > 0 { // 30 + 30 against 50
		t.Fatalf("judged %s with warnings %q, want %s", got, d.Warnings, want)
	}
	score := scheduler.Score{Priority: second.name(), Tier: strategy.WeightedSum, Value: 30, Weight: 1}
	if got := d.Verdicts[0].Scores[2]; got != score {
		t.Errorf("got %+v, want %+v", got, score)
	}
	if got, want := d.Verdicts[3].Refusal, "failed "+second.name()+" (busy)"; got != want {
		t.Errorf("n2 %s, want: %s", got, want)
	}
	const want = "computing predicates, consulting extenders, prioritizing, selecting host"
	if got := strings.Join(steps, ", "); got != want {
		t.Errorf("the steps are %s, want %s", got, want)
	}
}

func TestExtendersGetNoNeedlessCalls(t *testing.T) {
	first, second := newFakeExtender(t, passingAllBut("n1"), says("[]")), newFakeExtender(t, passingAllBut(), says("[]"))
	s := extendedBy(t, first.settings(), second.settings())
	huge := node.Container{Resources: node.Resources{Memory: 5 * gib}}
	winner(s, &node.Request{Container: huge}, nodetest.Nodes(2)) // none fits
	winner(s, &node.Request{}, nodetest.Nodes(1))                // none is left for the second
	winner(s, &node.Request{}, nodetest.Nodes(2))                // one is left, and needs no score
	first.checkCalls(t, "filter n1", "filter n1 n2")
	second.checkCalls(t, "filter n2")
}

func TestNodesChangeDuringAConsultation(t *testing.T) {
	for _, tc := range []struct {
		name      string
		health    [4]int // afterwards; before, only n4 was down
		askedMore bool
		want      string
	}{
		{name: "the favourite no longer fits", health: [4]int{100, 100, 0, 0}, want: "n2"},
		{name: "a better one has come, but a passed one still fits", health: [4]int{100, 1, 0, 100}, want: "n2"},
		{name: "only a refused one and a new one fit", health: [4]int{100, 0, 0, 1}, askedMore: true, want: "n4"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, nodes := newFakeExtender(t, passingAllBut("n1"), says(`[{"Host": "n3", "Score": 10}]`)), nodetest.Nodes(4)
			nodes[3].Health = 0
			a, calls := &attempt{scheduler: extendedBy(t, f.settings())}, []string{"filter n1 n2 n3", "prioritize n2 n3"}
			consult(t, a, nodes)
			for i, health := range tc.health {
				nodes[i].Health = health
			}
			if tc.askedMore {
				consult(t, a, nodes)
				calls = append(calls, "filter n4")
			}
			if got := conclude(t, a, nodes).Node.Name; got != tc.want {
				t.Errorf("chose %s, want %s", got, tc.want)
			}
			f.checkCalls(t, calls...)
		})
	}
}

func TestConsultReadsNeitherNodesNorRequest(t *testing.T) {
	f, nodes := newFakeExtender(t, passingAllBut(), nil), nodetest.Nodes(1)
	req := &node.Request{Container: node.Container{Labels: map[string]string{}}}
	a := &attempt{scheduler: extendedBy(t, f.settings())}
	if _, err := a.Decide(req, nodes); !errors.Is(err, scheduler.ErrMustConsult) {
		t.Fatalf("got %v, want ErrMustConsult", err)
	}
	nodes[0].Name, nodes[0].Labels["late"], req.Labels["late"] = "late", "yes", "yes"
	if err := a.Consult(t.Context()); err != nil || strings.Contains(f.lastBody(), "late") {
		t.Errorf("got %v after sending %s", err, f.lastBody())
	}
}

func TestExtenderThatRefusesASampleIsOfferedTheRest(t *testing.T) {
	f := newFakeExtender(t, refusing(func(name string) string {
		if name == "n250" {
			return ""
		}
		return "busy"
	}), nil)
	s := newScheduler(t, scheduler.Config{PercentageOfNodesToScore: 1, Extenders: []extender.Config{f.settings()}})
	nodes := nodetest.Nodes(250)
	if got := winner(s, &node.Request{}, nodes); got != "n250" {
		t.Errorf("chose %q, want n250", got)
	}
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	f.checkCalls(t, "filter "+strings.Join(names[:100], " "), "filter "+strings.Join(names[100:], " "))
}

func TestRareObjectionsAreCountedTogether(t *testing.T) {
	f := newFakeExtender(t, refusing(func(name string) string {
		if len(name) == len("n10") {
			return "reserved"
		}
		return name + " is busy"
	}), nil)
	_, err := extendedBy(t, f.settings()).Schedule(t.Context(), &node.Request{}, nodetest.Nodes(20))
	fit, ok := errors.AsType[*scheduler.FitError](err)
	if !ok {
		t.Fatalf("got %v, want a FitError", err)
	}
	const want = "0/20 nodes fit: 11 failed E (reserved), 5 failed an extender for other reasons, " +
		"1 failed E (n1 is busy), 1 failed E (n2 is busy), 1 failed E (n3 is busy), 1 failed E (n4 is busy)"
	if got := strings.ReplaceAll(err.Error(), f.name(), "E"); !strings.HasSuffix(got, want) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	for _, r := range fit.Refusals {
		if r.Filter != extender.FilterName {
			t.Errorf("%q is put down to the filter %s", r.Reason, r.Filter)
		}
	}
}
