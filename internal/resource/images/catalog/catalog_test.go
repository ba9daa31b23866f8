package catalog

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
)

// disagreeing returns a catalog of two nodes, and the different images that they have under app:1.
func disagreeing(t *testing.T) (c *Catalog, first, second *view.Image) {
	log := logrus.New()
	log.SetOutput(io.Discard)
	records, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	check(t, err)
	t.Cleanup(func() { _ = records.Close() })
	engines := new(view.Roster)
	c = New(engines, records)
	add := func(name string) *view.Image {
		n := enginetest.New(t, name)
		n.OnImages = c.Index.Replace
		n.Post("/images/create?fromSrc=-&repo=app&tag=1", "made on "+name)
		engines.Add(n.Watch().Engine)
		_, err := records.Nodes.Register(t.Context(), store.Node{ID: n.Engine.ID, Name: name})
		check(t, err)
		return HeldBy(n.Engine, "app:1")
	}
	return c, add("n1"), add("n2")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noWrites(*view.Engine, string) bool { return false }

func TestTagIsDisputedUntilItIsRecorded(t *testing.T) {
	c, first, second := disagreeing(t)
	m := c.ResolveTag("app:1")
	if err := m.Dispute(noWrites); !errdefs.IsConflict(err) {
		t.Errorf("the nodes disagree, and the error is %v", err)
	}
	check(t, m.Dispute(func(e *view.Engine, _ string) bool { return e == second.Engine }))

	check(t, c.Records.PutWritten(t.Context(), "app:1", []*view.Image{first}, false, ""))
	m = c.ResolveTag("app:1")
	check(t, m.Dispute(noWrites))
	if !m.Includes(first) || m.Includes(second) || !c.Records.IsStale(second.Engine, "app:1") {
		t.Errorf("the recorded tag means %+v", m.Images)
	}
	if got := c.EntryOf(second.ID).Tags; len(got) > 0 {
		t.Errorf("the other image is listed with %v", got)
	}
}

func TestRemovedTagMeansNothingUntilTheRemovalIsUndone(t *testing.T) {
	c, first, _ := disagreeing(t)
	check(t, c.Records.PutWritten(t.Context(), "app:1", []*view.Image{first}, false, ""))
	undo, err := c.Records.Put(t.Context(), c.Records.Removed("app:1"))
	check(t, err)
	if m := c.ResolveTag("app:1"); !m.Unknown() || !errdefs.IsNotFound(m.Missing()) {
		t.Errorf("the removed tag, which the nodes still have, means %+v", m.Images)
	}
	if !undo() || !c.ResolveTag("app:1").Includes(first) {
		t.Error("the record is not back")
	}
}

func TestImageIsFoundByItsIDAPrefixAndItsKey(t *testing.T) {
	c, first, second := disagreeing(t)
	for _, ref := range []string{first.ID, strings.TrimPrefix(first.ID, IDPrefix)[:12]} {
		m, err := c.Resolve(ref)
		check(t, err)
		if m.Name != first.ID || m.IsTag || !m.Includes(first) {
			t.Errorf("%s means %+v", ref, m)
		}
	}
	key := c.Key(first)
	m, err := c.ResolveKey(key)
	check(t, err)
	if m.Name != first.ID || c.HasOtherCopy(key, first.Engine.ID) || !c.HasOtherCopy(key, second.Engine.ID) {
		t.Errorf("the key means %+v", m)
	}
	if got, want := c.Tags(), []string{"app:1", "busybox:latest"}; !slices.Equal(got, want) {
		t.Errorf("the tags are %v, want %v", got, want)
	}
}
