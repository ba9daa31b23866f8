package execs_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/execs"
)

const execInspect simengine.Route = "GET /exec/{name}/json"

type fixture struct {
	*execs.Index
	engines     view.Roster
	alpha, beta *enginetest.Node
	id          string // of an exec on beta that the index has not been told of
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{alpha: enginetest.New(t, "alpha").Watch(), beta: enginetest.New(t, "beta").Watch()}
	f.engines.Add(f.alpha.Engine)
	f.engines.Add(f.beta.Engine)
	f.Index = execs.NewIndex(&f.engines)
	if err := f.beta.Sim.Preload(simengine.Container{Name: "web"}); err != nil {
		t.Fatal(err)
	}
	f.id = f.beta.Post("/containers/web/exec", `{"Cmd":["true"]}`)
	return f
}

func (f *fixture) expectOnBeta(t *testing.T, searches int) {
	t.Helper()
	if e, err := f.Find(t.Context(), f.id); err != nil || e != f.beta.Engine {
		t.Errorf("found on beta: %v, with error %v", e == f.beta.Engine, err)
	}
	if got := f.beta.Sim.Requests(execInspect); got != searches {
		t.Errorf("beta was asked %d times, want %d", got, searches)
	}
}

func TestRecordedExecNeedsNoSearch(t *testing.T) {
	f := newFixture(t)
	f.Add(f.id, f.beta.Engine)
	f.expectOnBeta(t, 0)
}

func TestUnrecordedExecIsSearchedForOnceThoughAnotherEngineHangs(t *testing.T) {
	f := newFixture(t)
	f.alpha.Sim.Hang(execInspect)
	f.expectOnBeta(t, 1)
	f.expectOnBeta(t, 1)
}

func TestOnlyWellFormedIDsAreSearchedFor(t *testing.T) {
	f := newFixture(t)
	for _, id := range []string{"", f.id[:12], f.id + "/..", strings.Repeat("0", 64)} {
		if _, err := f.Find(t.Context(), id); !errdefs.IsNotFound(err) || err.Error() != "No such exec instance: "+id {
			t.Errorf("Find(%q): got %v, want an engine's 404", id, err)
		}
	}
	if got := f.beta.Sim.Requests(execInspect); got != 1 {
		t.Errorf("beta was asked %d times, want once", got)
	}
}

func TestUnrecordedExecMayBeOnANodeThatIsDown(t *testing.T) {
	f := newFixture(t)
	f.beta.Engine.Watcher.Lost(errors.New("host is gone"))
	if _, err := f.Find(t.Context(), f.id); !errdefs.IsUnavailable(err) || !strings.Contains(err.Error(), "node beta") {
		t.Errorf("got %v, want a refusal that names the node", err)
	}
}

func TestExecIsUnavailableWhileItsNodeIsDownAndGoneOnceItIsRemoved(t *testing.T) {
	f := newFixture(t)
	f.Add(f.id, f.beta.Engine)
	f.beta.Engine.Watcher.Lost(errors.New("host is gone"))
	_, err := f.Find(t.Context(), f.id)
	if !errdefs.IsUnavailable(err) || !strings.Contains(err.Error(), "node beta: host is gone") {
		t.Errorf("got %v, want the node's failure", err)
	}
	f.engines.Remove(f.beta.Engine)
	if _, err := f.Find(t.Context(), f.id); !errdefs.IsNotFound(err) {
		t.Errorf("got %v, want not found", err)
	}
}
