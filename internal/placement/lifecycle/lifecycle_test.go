package lifecycle

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const gib = 1 << 30

// rig is a Service without a rescheduler, over two simulated engines of 8 GiB. Container web is on n1 and
// container db is on n2, and each has 1 GiB.
type rig struct {
	*Service
	web, db *view.Container
	// onPost, if set, is called before an engine gets a call that changes something.
	onPost atomic.Pointer[func()]
}

func newRig(t *testing.T) *rig {
	log, _ := test.NewNullLogger()
	records, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	check(t, err)
	t.Cleanup(func() { _ = records.Close() })
	containers := &lookup.Containers{Inventory: inventory.New(), Engines: new(view.Roster), Store: records}
	r := &rig{Service: &Service{
		Containers: containers, Ledger: ledger.New(placement.Directory{Containers: containers}, 0), Store: records,
		Leadership: leadership.New(records, nil), Rescheduler: func() *reschedule.Rescheduler { return nil },
		Hidden: &lookup.Hidden{}, Followers: &move.Followers{}, Gate: &locality.Gate{},
	}}
	await.Equal(t, "being elected", true, func() bool { return records.Raft.Term() != nil })
	r.Leadership.MarkCaughtUp(records.Raft.Term())
	add := func(node, name string) *view.Container {
		n := enginetest.New(t, node)
		n.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if hook := r.onPost.Load(); hook != nil && request.Method == http.MethodPost {
				(*hook)()
			}
			n.Sim.ServeHTTP(w, request)
		})
		n.OnContainer = func(was, is *view.Container) {
			if containers.Inventory.Replace(was, is); is != nil {
				r.Ledger.SetContainer(is.Engine.ID, placement.DescribeContainer(is, r.Rules))
			}
		}
		config := fmt.Sprintf(`{"Image":"busybox","Cmd":["sleep","3600"],"HostConfig":{"Memory":%d}}`, gib)
		id := n.Post("/containers/create?name="+name, config)
		containers.Engines.Add(n.Watch().Engine)
		described, err := placement.DescribeNode(n.Engine.ID, n.Engine.Status(), 0)
		check(t, err)
		r.Ledger.SetNode(described)
		return n.Engine.Mirror.Container(id)
	}
	r.web, r.db = add("n1", "web"), add("n2", "db")
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRenameClaimsTheName(t *testing.T) {
	r := newRig(t)
	if err := r.Rename(t.Context(), r.web, "db"); !errdefs.IsConflict(err) {
		t.Errorf("the name of a container on another node: %v", err)
	}
	r.onPost.Store(new(func() {
		if r.Ledger.CheckName("job") == nil {
			t.Error("the name is free while the engine is called")
		}
	}))
	check(t, r.Rename(t.Context(), r.web, "job"))
	check(t, r.Ledger.CheckName("web"))
	if _, err := r.Containers.Find("job"); err != nil {
		t.Errorf("the view lacks the new name: %v", err)
	}
}

func TestUnansweredRenameKeepsTheName(t *testing.T) {
	r := newRig(t)
	r.onPost.Store(new(func() { panic(http.ErrAbortHandler) }))
	if err := r.Rename(t.Context(), r.web, "job"); err == nil || r.Ledger.CheckName("job") == nil {
		t.Errorf("the name is free after %v", err)
	}
}

func TestUpdateClaimsTheGrowth(t *testing.T) {
	r := newRig(t)
	update := func(memory int64) error {
		body := fmt.Appendf(nil, `{"Memory":%d,"MemorySwap":-1}`, memory*gib)
		_, err := r.Update(t.Context(), r.web, body, engine.MaxAPIVersion)
		return err
	}
	expectThree := func() {
		if reserved := r.Ledger.Usage(r.web.Engine.ID).Reserved.Memory; reserved != 3*gib {
			t.Errorf("%d bytes are reserved", reserved)
		}
	}
	r.onPost.Store(&expectThree)
	check(t, update(3))
	expectThree()
	if err := update(9); !errdefs.IsUnavailable(err) {
		t.Errorf("more than the node has: %v", err)
	}
	r.onPost.Store(new(func() { panic(http.ErrAbortHandler) }))
	if update(5) == nil {
		t.Error("an unanswered update has succeeded")
	}
	expectThree()
}

func TestUnansweredStartKeepsTheGPUsUntilTheViewShowsIt(t *testing.T) {
	r := newRig(t)
	log, _ := test.NewNullLogger()
	engines, e := r.Containers.Engines, r.web.Engine
	register := homes.NewRegister(engine.Network, engines, r.Store, log)
	r.Networks = networks.New(engines, r.Containers.Inventory, register, new(locality.Pins), nil)
	r.PlacedByPaths = func(*view.Container) bool { return false }
	withGPU := *r.web
	withGPU.GPUs.Count = 1

	gone, leave := context.WithCancel(t.Context())
	_, err := r.Change(gone, &withGPU, Starts, func() (*http.Response, error) { //nolint:bodyclose // there is none
		_, err := e.Fetch(gone, engine.Call{Method: http.MethodPost, Path: "/containers/web/start"})
		check(t, err)
		leave()
		return nil, gone.Err()
	})
	if running := e.Mirror.Container(r.web.ID).State.Running(); err == nil || !running {
		t.Errorf("after %v, the view shows it running: %t", err, running)
	}
}

func TestChangesThatNeedARescheduler(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		key, value string
		effect     Effect
		refusal    string
	}{
		{label.Reschedule, `["on-node-failure"]`, Stops, "unless its end is recorded"},
		{label.Reschedule, `["on-node-failure"]`, Removes, "unless its end is recorded"},
		{label.Fence, "true", Starts, "is fenced"},
		{label.Reschedule, `["on-node-failure"]`, Keeps, "the engine was called"},
		{"other", "label", Stops, "the engine was called"},
	} {
		labelled := &view.Container{Engine: r.db.Engine, ID: r.db.ID, Labels: map[string]string{c.key: c.value}}
		call := func() (*http.Response, error) { return nil, errdefs.ErrUnknown.WithMessage("the engine was called") }
		_, err := r.Change(t.Context(), labelled, c.effect, call) //nolint:bodyclose // there is no response
		if err == nil || !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestApplyNodeLabel(t *testing.T) {
	const here, there = label.Node + "=n1", label.Node + "=n2"
	for _, c := range []struct {
		key         string
		terms, rest []string
		selected    bool
	}{
		{"label", []string{"x=1"}, []string{"x=1"}, true},
		{"label", []string{here, "x=1"}, []string{"x=1"}, true},
		{"label", []string{label.Node}, nil, true},
		{"label", []string{there}, nil, false},
		{"label!", []string{here}, nil, false},
		{"label!", []string{here, "x=1"}, []string{"x=1"}, true},
		{"label!", []string{there, "x=1"}, nil, true},
	} {
		args := filters.NewArgs()
		for _, term := range c.terms {
			args.Add(c.key, term)
		}
		if rest, selected := applyNodeLabel(args, "n1"); selected != c.selected || !slices.Equal(rest.Get(c.key), c.rest) {
			t.Errorf("%s %v: got %v, %t", c.key, c.terms, rest.Get(c.key), selected)
		}
	}
}
