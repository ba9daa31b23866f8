package placement

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
)

const gib = 1 << 30

// rig is a Placer over two simulated engines, each with 8 GiB and the image busybox.
type rig struct {
	*Placer
	t       *testing.T
	n1, n2  *enginetest.Node
	endTerm func()
	// onCreate, if set, answers n1's creates in its place.
	onCreate atomic.Pointer[http.HandlerFunc]
}

func newRig(t *testing.T) *rig {
	log, _ := test.NewNullLogger()
	records, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	check(t, err)
	t.Cleanup(func() { _ = records.Close() })
	engines, containers, pins, figures := new(view.Roster), inventory.New(), new(locality.Pins), metrics.New(nil)
	c := Config{
		Store: records, Engines: engines, Pins: pins, Leadership: leadership.New(records, nil),
		Containers: &lookup.Containers{Inventory: containers, Engines: engines, Store: records},
		Images:     images.New(engines, containers, records, figures, log),
		Volumes:    &volumes.Service{Engines: engines, Homes: homes.NewRegister(engine.Volume, engines, records, log)},
		Networks:   networks.New(engines, containers, homes.NewRegister(engine.Network, engines, records, log), pins, nil),
		MaxWaiting: 1, Metrics: figures, Log: log,
	}
	c.Ledger = ledger.New(Directory{c.Containers}, c.MaxWaiting)
	c.Scheduler, err = scheduler.New(scheduler.Config{})
	check(t, err)
	await.Equal(t, "being elected", true, func() bool { return records.Raft.Term() != nil })
	term, endTerm := context.WithCancel(records.Raft.Term())
	c.Leadership.MarkCaughtUp(term)

	r := &rig{Placer: New(c), t: t, n1: enginetest.New(t, "n1"), n2: enginetest.New(t, "n2"), endTerm: endTerm}
	r.n1.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if answer := r.onCreate.Load(); answer != nil && strings.HasSuffix(request.URL.Path, "/containers/create") {
			(*answer)(w, request)
		} else {
			r.n1.Sim.ServeHTTP(w, request)
		}
	})
	for _, n := range []*enginetest.Node{r.n1, r.n2} {
		n.OnImages = c.Images.Catalog.Index.Replace
		n.OnContainer = func(was, is *view.Container) {
			if containers.Replace(was, is); is == nil {
				c.Ledger.RemoveContainer(was.Engine.ID, was.ID)
			} else {
				c.Ledger.SetContainer(is.Engine.ID, DescribeContainer(is, c.Rules))
			}
		}
		engines.Add(n.Watch().Engine)
		_, err := records.Nodes.Register(t.Context(), store.Node{ID: n.Engine.ID, Name: n.Engine.Name()})
		check(t, err)
		described, err := DescribeNode(n.Engine.ID, n.Engine.Status(), 0)
		check(t, err)
		c.Ledger.SetNode(described)
	}
	return r
}

// body returns a create request for some GiB of memory. Each extra is an environment variable or an expression.
func body(memory int64, extra ...string) []byte {
	env := strings.ReplaceAll(fmt.Sprintf("%q", extra), `" "`, `","`)
	return fmt.Appendf(nil, `{"Image":"busybox","Env":%s,"HostConfig":{"Memory":%d}}`, env, memory*gib)
}

func named(name string) Options { return Options{Name: name, APIVersion: engine.MaxAPIVersion} }

// run creates a container, and returns it as the view shows it.
func (r *rig) run(name string, body []byte) *view.Container {
	r.t.Helper()
	answer, err := r.Create(r.t.Context(), body, named(name))
	check(r.t, err)
	made, err := r.config.Containers.Find(gjson.Get(answer, "Id").Str)
	check(r.t, err)
	return made
}

// taskOf returns a task for a container, which would be replaced by means of request.
func (r *rig) taskOf(c *view.Container, request []byte) store.Task {
	return store.Task{
		SwarmID: c.Labels[label.SwarmID], Name: c.Name, NodeID: c.Engine.ID, ContainerID: c.ID,
		Request: string(request), APIVersion: engine.MaxAPIVersion, Image: r.config.Images.Catalog.KeyOf(c),
	}
}

// expectReserved checks how many GiB are reserved or claimed on each node.
func (r *rig) expectReserved(on1, on2 int64) {
	r.t.Helper()
	for n, want := range map[*enginetest.Node]int64{r.n1: on1, r.n2: on2} {
		if got := r.config.Ledger.Usage(n.Engine.ID).Reserved.Memory; got != want*gib {
			r.t.Errorf("%s has %d bytes reserved, want %d GiB", n.Engine.Name(), got, want)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectError checks that err has the text, or that it is nil if the text is empty.
func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q", err, text)
	}
}
