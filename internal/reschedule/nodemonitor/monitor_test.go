package nodemonitor

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
)

// rig is a monitor of three simulated engines. Their hosts always answer, since they are on loopback.
type rig struct {
	*Monitor
	t      *testing.T
	broken map[string]*atomic.Bool // by node ID
	losses atomic.Int32
}

func newRig(t *testing.T, grace time.Duration) *rig {
	log, _ := test.NewNullLogger()
	records, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = records.Close() })
	await.Equal(t, "being elected", true, func() bool { return records.Raft.Term() != nil })

	r := &rig{t: t, broken: map[string]*atomic.Bool{}}
	r.Monitor = New(Config{Engines: new(view.Roster), Store: records, Grace: grace, Lost: func() { r.losses.Add(1) }})
	for _, name := range []string{"a", "b", "c"} {
		n, broken := enginetest.New(t, name), new(atomic.Bool)
		n.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if broken.Load() {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			n.Sim.ServeHTTP(w, request)
		})
		r.Engines.Add(n.Watch().Engine)
		r.broken[n.Engine.ID] = broken
		if _, err := records.Nodes.Register(t.Context(), store.Node{ID: n.Engine.ID, Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(r.Wait)
	return r
}

// breakEngines makes the engines unhealthy, and then watches them.
func (r *rig) breakEngines(ids ...string) {
	watched := map[string]bool{}
	for _, id := range ids {
		e := r.Engines.ByID(id)
		r.broken[id].Store(true)
		e.Watcher.GiveUp(errors.New("broken by the test"))
		await.Equal(r.t, "the health of "+id, false, e.Healthy)
		watched[id] = true
	}
	r.Watch(r.t.Context(), watched)
}

func (r *rig) awaitReprieve(id, because string) {
	r.t.Helper()
	await.Equal(r.t, "a reason with "+because, true, func() bool {
		return strings.Contains(r.Verdict(id).Reason, because)
	})
	if r.Verdict(id).Lost || r.losses.Load() > 0 {
		r.t.Errorf("%s was found to be lost", id)
	}
}

func TestNodeWhoseHostAnswersHasTimeToRecover(t *testing.T) {
	r := newRig(t, time.Hour)
	r.breakEngines("ID-a")
	r.awaitReprieve("ID-a", "has 1h0m0s to recover")
}

func TestNodeIsLostAfterTheGraceUntilItRecovers(t *testing.T) {
	r := newRig(t, 0)
	r.breakEngines("ID-a")
	await.Equal(t, "the losses", 1, r.losses.Load)
	if got, want := r.Verdict("ID-a"), (Verdict{Lost: true, HostAnswers: true}); got != want {
		t.Errorf("the verdict is %+v, want %+v", got, want)
	}

	r.broken["ID-a"].Store(false)
	await.Equal(t, "its health", true, r.Engines.ByID("ID-a").Healthy)
	if r.Verdict("ID-a").Lost {
		t.Error("the verdict has outlived its outage")
	}
}

func TestNoNodeIsLostWhenMostFailAtOnce(t *testing.T) {
	r := newRig(t, 0)
	r.breakEngines("ID-a", "ID-b")
	r.awaitReprieve("ID-a", "2 of 3 nodes were lost at once")
}

func TestRemovedNodeIsLostAtOnce(t *testing.T) {
	r := newRig(t, time.Hour)
	if err := r.Store.Nodes.Ban(t.Context(), "ID-a"); err != nil {
		t.Fatal(err)
	}
	if !r.Verdict("ID-a").Lost || r.Verdict("ID-b").Lost {
		t.Errorf("the removed node has %+v, and another %+v", r.Verdict("ID-a"), r.Verdict("ID-b"))
	}
}
