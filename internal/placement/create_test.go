package placement

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const onN1, likesN1 = "constraint:node==n1", "constraint:node==~n1"

func TestCreateReservesRoomAndName(t *testing.T) {
	r := newRig(t)
	r.run("web", body(6, onN1))
	r.run("db", body(5))
	r.expectReserved(6, 5)
	if _, err := r.Create(t.Context(), body(1), named("web")); !errdefs.IsConflict(err) {
		t.Errorf("a name in use: %v", err)
	}
	if _, err := r.Create(t.Context(), body(4), named("job")); !ledger.IsRefusal(err) {
		t.Errorf("no room: %v", err)
	}
	if _, err := r.Create(t.Context(), []byte(`{"Image":"absent"}`), named("job")); !errdefs.IsNotFound(err) {
		t.Errorf("a missing image: %v", err)
	}
	r.expectReserved(6, 5)
	check(t, r.config.Ledger.CheckName("job"))
}

func TestBadExpressionIsReportedBeforeBadName(t *testing.T) {
	r := newRig(t)
	_, err := r.Create(t.Context(), body(1, "constraint:=="), named("a b"))
	expectError(t, err, "constraint: ")
	_, err = r.Create(t.Context(), body(1), named("a b"))
	expectError(t, err, "Invalid container name")
}

func TestFailedCreateIsTriedElsewhere(t *testing.T) {
	r := newRig(t)
	r.onCreate.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message":"no space left on device"}`, http.StatusInternalServerError)
	})))
	if made := r.run("web", body(1, likesN1)); made.Engine != r.n2.Engine {
		t.Errorf("it is on %s", made.Engine.Name())
	}
	// With no other node to try, the client hears of the engine's failure and not of a lack of nodes.
	_, err := r.Create(t.Context(), body(1, onN1), named("db"))
	expectError(t, err, "no space left")
	r.expectReserved(0, 1)
	check(t, r.config.Ledger.CheckName("db"))
}

func TestUnansweredCreateKeepsItsClaim(t *testing.T) {
	r := newRig(t)
	r.onCreate.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })))
	_, err := r.Create(t.Context(), body(2, likesN1), named("web"))
	expectError(t, err, "may have been created")
	if sent := r.n2.Sim.Requests(simengine.ContainerCreate); sent > 0 {
		t.Error("the create was sent to a second engine")
	}
	r.expectReserved(2, 0)
	expectError(t, r.config.Ledger.CheckName("web"), "already in use")

	await.NoError(t, func() error {
		r.ResolvePending(t.Context())
		return r.config.Ledger.CheckName("web")
	})
	r.expectReserved(0, 0)
}

func TestCreateIsUndoneIfTheTermEnds(t *testing.T) {
	r := newRig(t)
	r.onCreate.Store(new(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.endTerm()
		r.n1.Sim.ServeHTTP(w, request)
	})))
	if _, err := r.Create(t.Context(), body(1, onN1), named("web")); !errors.Is(err, raftlog.ErrNotPrimary) {
		t.Errorf("got %v", err)
	}
	if left := r.n1.Sim.Containers(); len(left) > 0 {
		t.Errorf("the engine still has %v", left)
	}
}

func TestWaitingCreateGetsFreedRoom(t *testing.T) {
	r := newRig(t)
	first := r.run("web", body(8, onN1))
	waiting := func(memory int64) []byte {
		return append([]byte(`{"Labels":{"`+label.Wait+`":"10m"},`), body(memory, onN1)[1:]...)
	}
	_, err := r.Create(t.Context(), waiting(9), named("huge"))
	expectError(t, err, "waiting would not help")

	done := make(chan error, 1)
	go func() {
		_, err := r.Create(t.Context(), waiting(3), named("db"))
		done <- err
	}()
	queued := func() int { return len(r.config.Ledger.Waiting()) }
	await.Equal(t, "the queue's length", 1, queued)
	_, err = r.Create(t.Context(), waiting(3), named("job"))
	expectError(t, err, "the queue is full")

	_, err = first.Engine.Fetch(t.Context(), engine.Call{Method: http.MethodDelete, Path: "/containers/web"})
	check(t, err)
	check(t, <-done)
	r.expectReserved(3, 0)
	if queued() != 0 {
		t.Error("a ticket is left in the queue")
	}
}

func TestExplainChangesNothing(t *testing.T) {
	r := newRig(t)
	var told string
	for range 3 { // The nodes tie, so a decision that counted would give the other one its turn.
		x, err := r.Explain(t.Context(), body(1), named("web"))
		check(t, err)
		if x.Recorded || x.Node == "" || told != "" && x.Node != told {
			t.Fatalf("after %q, got %+v", told, x)
		}
		told = x.Node
	}
	r.expectReserved(0, 0)
	if made := r.run("web", body(1)); made.Engine.Name() != told {
		t.Errorf("it is on %s, and not on %s", made.Engine.Name(), told)
	}
	x, err := r.ExplainContainer(t.Context(), "web")
	if err != nil || !x.Recorded || x.Node != told {
		t.Errorf("got %+v, %v", x, err)
	}
}

func TestExtendersHearTheNameThatIsClaimed(t *testing.T) {
	r, heard := newRig(t), make(chan string, 1)
	r.run("taken", body(0))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		asked, _ := io.ReadAll(request.Body)
		heard <- string(asked)
		_, _ = io.WriteString(w, "[]")
	}))
	defer server.Close()
	extenders := []extender.Config{{URLPrefix: server.URL, PrioritizeVerb: "rank"}}
	s, err := scheduler.New(scheduler.Config{Extenders: extenders})
	check(t, err)
	for range 5 { // Digits that were drawn again could be the same by chance.
		req, err := r.reader.read(body(0), named(""), &retryState{})
		check(t, err)
		needs, err := r.finder.find(t.Context(), req, s, &retryState{})
		check(t, err)
		needs.SuggestedName = "taken"
		chosen, err := r.chooser.choose(t.Context(), needs, claimRoom)
		check(t, err)
		if asked := <-heard; !strings.Contains(asked, chosen.Claim.Name()) {
			t.Fatalf("%s is claimed, and the extender heard %s", chosen.Claim.Name(), asked)
		}
		r.config.Ledger.Release(chosen.Claim)
	}
}

func TestBuildKeepsTheSoftExpressionsThatCanBeMet(t *testing.T) {
	r := newRig(t)
	r.chooser.classic = true // A Classic container would drop both.
	directives := spec.Directives{Constraints: []string{"node==~n2", "disk==~ssd"}}
	if e, _, err := r.ChooseBuilder(t.Context(), directives, "", r.n1.Engine); err != nil || e != r.n2.Engine {
		t.Errorf("it is not on n2: %v", err)
	}
}

func TestRebalanceTriesMovesOnACopy(t *testing.T) {
	r := newRig(t)
	r.run("filler", body(2, onN1))
	for name, request := range map[string][]byte{"free": body(2), "held": body(2, onN1)} {
		task := r.taskOf(r.run(name, body(2, onN1)), request)
		planner := r.chooser
		planner.ledger = planner.ledger.Clone()
		if _, moves := r.Tasks().betterNode(t.Context(), &planner, task, r.n1.Engine); moves != (name == "free") {
			t.Errorf("%s moves: %t", name, moves)
		}
	}
	r.expectReserved(6, 0)
}

func TestCreateIsTriedAgainIfItsNodeHasJustLeft(t *testing.T) {
	r := newRig(t)
	// The ledger asks for implied GPUs once it has chosen the node.
	leave := func(nodeID string) node.GPUs {
		r.config.Engines.Remove(r.config.Engines.ByID(nodeID))
		return node.GPUs{}
	}
	state := r.newRetryState()
	defer r.releaseRetryState(state)
	req, err := r.reader.read(body(1), named("web"), state)
	check(t, err)
	needs, err := r.finder.find(t.Context(), req, r.Scheduler(), state)
	check(t, err)
	needs.ImpliedGPUs = leave
	chosen, err := r.chooser.choose(t.Context(), needs, claimRoom)
	if err = r.afterRefusal(t.Context(), t.Context(), req, needs, chosen, state, err); !errors.Is(err, errTryAgain) {
		t.Errorf("got %v", err)
	}
	r.expectReserved(0, 0)
}

func TestReplacementTakesItsOriginalsNameElsewhere(t *testing.T) {
	r := newRig(t)
	task := r.taskOf(r.run("web", body(2, onN1)), body(2, likesN1))
	_, err := r.Tasks().Recreate(t.Context(), task, nil, r.n2.Engine.ID)
	expectError(t, err, "failed to start it")
	made, err := r.Tasks().Recreate(t.Context(), task, nil)
	check(t, err)
	if made.Engine != r.n2.Engine || made.Name != "web" {
		t.Errorf("got %s on %s", made.Name, made.Engine.Name())
	}
	r.expectReserved(2, 2)
}
