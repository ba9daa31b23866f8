package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestRestrict(t *testing.T) {
	r := newRig(t)
	n1, n2 := r.n1.Engine, r.n2.Engine
	on := func(strength locality.Strength, engines ...*view.Engine) locality.Located {
		return locality.Located{Need: locality.Need{Subject: "thing", Strength: strength}, On: engines}
	}
	picky := on(locality.Alike)
	picky.Suits = func(e *view.Engine) bool { return e == n2 }
	pool := view.NewPool(view.Policy{})
	defer pool.Close()
	down := pool.New("down", "down", "", nil)
	type all = []locality.Located
	for name, c := range map[string]struct {
		located                     all
		constraints                 []string
		allowed, preferred, refusal string
	}{
		"nowhere yet":   {located: all{on(locality.Unique)}, allowed: "n1n2"},
		"suits some":    {located: all{picky}, allowed: "n2"},
		"on one node":   {located: all{on(locality.Unique, n2)}, allowed: "n2"},
		"alike on both": {located: all{on(locality.Alike, n1, n2)}, allowed: "n1n2"},
		"apart":         {located: all{on(locality.Alike, n1), on(locality.Alike, n2)}, refusal: "cannot have both"},
		"ambiguous":     {located: all{on(locality.Unique, n1, n2)}, refusal: "is ambiguous"},
		// The other nodes must be ruled out even so: the refusal is dropped if the node recovers just then.
		"on a node that is down": {located: all{on(locality.Unique, down)}, refusal: "node down", allowed: "none"},
		"singled out by another need": {
			located: all{on(locality.Unique, n1, n2), on(locality.Alike, n1)}, allowed: "n1",
		},
		"singled out by a constraint": {
			located: all{on(locality.Unique, n1, n2)}, constraints: []string{"node==n1"}, allowed: "n1n2",
		},
		"the earlier preference wins": {
			located: all{on(locality.Preferred, n2), on(locality.Preferred, n1)}, allowed: "n1n2", preferred: "n2",
		},
		"a later preference narrows": {
			located: all{on(locality.Preferred, n1, n2), on(locality.Preferred, n1)}, allowed: "n1n2", preferred: "n1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			request, err := parseExpressions(spec.Directives{Constraints: c.constraints})
			check(t, err)
			order := ledger.Order{Request: request}
			expectError(t, r.chooser.restrict(&order, c.located), c.refusal)
			var allowed, preferred string
			for _, e := range []*view.Engine{n1, n2} {
				if meetsAll(order.Requirements, e) {
					allowed += e.Name()
				}
				if order.Preferred[e.ID] {
					preferred += e.Name()
				}
			}
			if (c.refusal == "" || c.allowed != "") && (cmp.Or(allowed, "none") != c.allowed || preferred != c.preferred) {
				t.Errorf("allows %q and prefers %q", allowed, preferred)
			}
		})
	}
}

func meetsAll(requirements []node.Requirement, e *view.Engine) bool {
	return !slices.ContainsFunc(requirements, func(r node.Requirement) bool { return !r.Met(&node.Node{ID: e.ID}) })
}

func TestLimitsDoNotCopyTheListOfNodes(t *testing.T) {
	r := newRig(t)
	const nodes, creates = 3000, 1000
	pool := view.NewPool(view.Policy{})
	defer pool.Close()
	for i := range nodes {
		r.config.Engines.Add(pool.New(fmt.Sprint("idle", i), "", "", nil))
	}
	capabilities := engine.CapabilitiesFor(&container.HostConfig{Resources: container.Resources{Memory: gib}})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range creates {
		var request node.Request
		if r.finder.requireCapabilities(&request, capabilities); len(request.Requirements) != 1 {
			t.Fatalf("got %v", request.Requirements)
		}
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / creates; each > nodes {
		t.Errorf("each create allocates %d bytes", each)
	}
}

func TestRetryDecisions(t *testing.T) {
	e := enginetest.New(t, "n1").Watch().Engine
	const endless = 100
	for name, c := range map[string]struct {
		err       error
		retries   int
		elsewhere bool
	}{
		"a bad request":    {&engine.RefusalError{Status: http.StatusBadRequest, Message: "bad"}, 0, false},
		"unknown outcome":  {errors.New("may have been created"), 0, false},
		"deposed":          {raftlog.ErrNotPrimary, 0, false},
		"overtaken":        {errOvertaken, harmlessRetries, false},
		"a stale view":     {errStaleView, harmlessRetries, false},
		"unreachable":      {engine.ErrUnreachable, harmlessRetries, true},
		"not on this node": {locality.ErrNotHere, harmlessRetries, true},
		"an unclear cause": {&engine.RefusalError{Status: http.StatusInternalServerError}, unclearRetries, true},
		"a missing path":   {binds.ErrNotThere, endless, false}, // The search runs out of nodes by itself.
	} {
		h := &retryState{harmlessLeft: harmlessRetries, unclearLeft: unclearRetries, suspects: map[*view.Engine]error{}}
		retries := 0
		for retries < endless && h.learn(e, nil, c.err) {
			retries++
		}
		if elsewhere := !meetsAll(h.requirements, e); retries != c.retries || elsewhere != c.elsewhere {
			t.Errorf("%s: %d retries, elsewhere: %t", name, retries, elsewhere)
		}
	}
}

func TestInterpretations(t *testing.T) {
	r, err := parseExpressions(spec.Directives{Constraints: []string{"a==1", "b==~2"}, Affinities: []string{"c==~3"}})
	check(t, err)
	for classic, want := range map[bool][]string{false: {"1 hard, 2 soft"}, true: {"3 hard, 0 soft", "1 hard, 0 soft"}} {
		var got []string
		for _, reading := range interpretations(r, classic) {
			soft := map[bool]int{}
			for _, expression := range slices.Concat(reading.Constraints, reading.Affinities) {
				soft[expression.Soft()]++
			}
			got = append(got, fmt.Sprintf("%d hard, %d soft", soft[false], soft[true]))
		}
		if !slices.Equal(got, want) {
			t.Errorf("classic %t: got %q, want %q", classic, got, want)
		}
	}
}

func TestDependents(t *testing.T) {
	all := []store.Task{
		{SwarmID: "proxy", Needs: []string{"web"}},
		{SwarmID: "web", Needs: []string{"db"}},
		{SwarmID: "db", Needs: []string{"proxy"}}, // a cycle
		{SwarmID: "dump", Needs: []string{"db"}, PinReason: "it has a volume"},
		{SwarmID: "upload", Needs: []string{"dump"}},
	}
	for of, want := range map[string][]string{"db": {"web", "proxy"}, "dump": {"upload"}, "upload": nil} {
		var got []string
		for _, task := range dependents(store.Task{SwarmID: of}, all) {
			got = append(got, task.SwarmID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("of %s: got %v, want %v", of, got, want)
		}
	}
}

func TestDescribeContainer(t *testing.T) {
	e := enginetest.New(t, "n1").Watch().Engine
	for _, c := range []struct {
		status                          container.ContainerState
		classic, released, neverStarted bool
	}{
		{status: container.StateCreated, neverStarted: true},
		{status: container.StateRunning},
		{status: container.StateExited, released: true},
		{status: container.StateExited, classic: true},
	} {
		existing := &view.Container{Engine: e}
		existing.State.Status, existing.Limits.Memory = c.status, gib
		got := DescribeContainer(existing, spec.Rules{Classic: c.classic})
		if r := got.Reservation; r.Released != c.released || got.NeverStarted != c.neverStarted || r.Resources.Memory != gib {
			t.Errorf("%+v: got %+v with %+v", c, got, r)
		}
	}
}

func TestGroupOf(t *testing.T) {
	labels := map[string]string{}
	for _, c := range []struct {
		more map[string]string
		want string
	}{
		{nil, "image app "},
		{map[string]string{label.Spread: "zone"}, "image app zone"},
		{map[string]string{label.ComposeProject: "shop", label.ComposeService: "web"}, "service shop/web"},
		{map[string]string{label.Group: "front"}, "group front"},
	} {
		if maps.Copy(labels, c.more); groupOf(labels, "app:1") != c.want {
			t.Errorf("%v: got %q, want %q", labels, groupOf(labels, "app:1"), c.want)
		}
	}
}

func TestPortsOf(t *testing.T) {
	got := portsOf(nat.PortMap{"53/udp": {{HostPort: "10-12"}, {HostPort: ""}, {HostPort: "0"}, {HostPort: "x"}}})
	if want := []node.Port{{Protocol: "udp", First: 10, Last: 12}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
