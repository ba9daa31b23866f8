package inventory_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// unread returns an engine that has a name and is not healthy.
func unread(name string) *view.Engine {
	return view.NewPool(view.Policy{}).New("ID-"+name, name, "", nil)
}

func holding(containers ...*view.Container) *inventory.Inventory {
	indexed := inventory.New()
	for _, c := range containers {
		indexed.Replace(nil, c)
	}
	return indexed
}

// find returns the ID that ref means, or else the status and text of the error.
func find(indexed *inventory.Inventory, ref string) string {
	c, err := indexed.Find(ref)
	switch {
	case errdefs.IsNotFound(err):
		return "404 " + err.Error()
	case errdefs.IsInvalidArgument(err):
		return "400 " + err.Error()
	case err != nil:
		return err.Error()
	}
	return c.ID
}

func TestLookupOrder(t *testing.T) {
	alpha, beta := unread("alpha"), unread("beta")
	swarmID := func(id string) map[string]string { return map[string]string{label.SwarmID: id} }
	indexed := holding(
		&view.Container{Engine: alpha, ID: "aa11", Name: "web", Labels: swarmID("ee11")},
		&view.Container{
			Engine: beta, ID: "aa22", Name: "db", Labels: swarmID("ee22"), LinkNames: []string{"web/store", "alpha/cache"},
		},
		&view.Container{Engine: alpha, ID: fullID("f"), Name: "whole"},
		&view.Container{Engine: beta, ID: "bb11", Name: fullID("f"), Labels: swarmID("cc99")},
		&view.Container{Engine: beta, ID: "cc11", Name: "bb"},
		&view.Container{Engine: alpha, ID: "dd11", Name: "cache"},
	)
	for _, tc := range []struct{ name, ref, want string }{
		{"a name", "web", "aa11"},
		{"a name with its slash", "/web", "aa11"},
		{"a whole ID before a name", fullID("f"), fullID("f")},
		{"a slash makes it a name", "/" + fullID("f"), "bb11"},
		{"a name before the start of an ID", "bb", "cc11"},
		{"the start of an ID", "aa2", "aa22"},
		{"the start of an ID before that of a Swarm ID", "cc", "cc11"},
		{"the start of a Swarm ID", "ee2", "aa22"},
		{"a node's name and a name", "/alpha/web", "aa11"},
		{"a node's ID and a name", "ID-beta/db", "aa22"},
		{"a link's name", "web/store", "aa22"},
		{"a link's name before a node's", "alpha/cache", "aa22"},
		{"the start of IDs on two nodes", "aa", "400 multiple IDs found with provided prefix: aa"},
		{"the start of two Swarm IDs", "ee", "400 multiple IDs found with provided prefix: ee"},
		{"the wrong node", "beta/web", "404 No such container: beta/web"},
		{"the start of a name", "we", "404 No such container: we"},
		{"another case", "WEB", "404 No such container: WEB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := find(indexed, tc.ref); got != tc.want {
				t.Errorf("Find(%q) = %q, want %q", tc.ref, got, tc.want)
			}
		})
	}
}

func TestEmptyReferenceIsNotTheStartOfTheOnlyID(t *testing.T) {
	indexed := holding(&view.Container{Engine: unread("alpha"), ID: "aa11", Name: "web"})
	if c, err := indexed.Find(""); !errdefs.IsNotFound(err) {
		t.Errorf("got %v, %v; want not found", c, err)
	}
}

func TestNameOnTwoNodesIsAmbiguousUnlessJustOneIsHealthy(t *testing.T) {
	alpha, beta := enginetest.New(t, "alpha").Watch().Engine, enginetest.New(t, "beta").Watch().Engine
	indexed := holding(
		&view.Container{Engine: beta, ID: "11", Name: "web"}, &view.Container{Engine: alpha, ID: "22", Name: "web"},
	)
	expect := func(ref, want string) {
		t.Helper()
		if got := find(indexed, ref); got != want {
			t.Errorf("Find(%q) = %q, want %q", ref, got, want)
		}
	}
	const ambiguous = "400 2 nodes have a container named web: say alpha/web or beta/web"
	expect("web", ambiguous)
	beta.Watcher.Lost(errors.New("host is gone"))
	expect("web", "22")
	expect("beta/web", "11")
	alpha.Watcher.Lost(errors.New("host is gone"))
	expect("web", ambiguous)
}

func TestClonedMachinesMayHoldOneContainerID(t *testing.T) {
	original := &view.Container{Engine: unread("alpha"), ID: "aa11", Name: "web"}
	clone := &view.Container{Engine: unread("beta"), ID: "aa11", Name: "web"}
	indexed := holding(original, clone)
	indexed.Replace(clone, nil)
	if got, err := indexed.Find("aa11"); got != original {
		t.Errorf("got %v, %v; want the container that was not removed", got, err)
	}
}

func TestIndexesAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few letters make many words equal, or the start of one another.
	word := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = "abc"[random.IntN(3)]
		}
		return string(letters)
	}
	term := func() string { return word(1+random.IntN(2)) + []string{"", "=", "=" + word(1)}[random.IntN(3)] }
	indexed, truth, alpha := inventory.New(), map[string]*view.Container{}, unread("alpha")

	for step := range 3000 {
		id := word(6) // 729 of them, so that common labels outgrow the first bound on a search
		was := truth[id]
		delete(truth, id)
		if random.IntN(4) > 0 {
			c := &view.Container{
				Engine: alpha, ID: id, Name: "n" + word(5), Created: time.Unix(random.Int64N(50), 0), Labels: map[string]string{},
			}
			for range 4 {
				key, value, _ := strings.Cut(term(), "=")
				c.Labels[key] = value
			}
			truth[id] = c
		}
		indexed.Replace(was, truth[id])
		if step%10 != 0 {
			continue
		}

		scan := func(keep func(*view.Container) bool) []*view.Container {
			kept := slices.DeleteFunc(slices.Collect(maps.Values(truth)), func(c *view.Container) bool { return !keep(c) })
			slices.SortFunc(kept, func(a, b *view.Container) int { return strings.Compare(a.ID, b.ID) })
			slices.SortStableFunc(kept, func(a, b *view.Container) int { return b.Created.Compare(a.Created) })
			return kept
		}

		labels := filters.NewArgs()
		for range random.IntN(3) {
			labels.Add("label", term())
		}
		want := scan(func(c *view.Container) bool { return labels.MatchKVList("label", c.Labels) })
		if got, err := indexed.List(inventory.Query{All: true, Filters: labels}); err != nil || !slices.Equal(got, want) {
			t.Fatalf("step %d: labels %q list %d containers, %v; a scan has %d, or another order",
				step, labels.Get("label"), len(got), err, len(want))
		}

		name := "n" + word(5)
		named := scan(func(c *view.Container) bool { return c.Name == name })
		if got := indexed.Named(name); (got != nil || len(named) > 0) && !slices.Contains(named, got) {
			t.Fatalf("step %d: Named(%q) = %v, and a scan has %d", step, name, got, len(named))
		}

		prefix := word(4 + random.IntN(3))
		wantID := "404 No such container: " + prefix
		if found := scan(func(c *view.Container) bool { return strings.HasPrefix(c.ID, prefix) }); len(found) == 1 {
			wantID = found[0].ID
		} else if len(found) > 1 {
			wantID = "400 multiple IDs found with provided prefix: " + prefix
		}
		if got := find(indexed, prefix); got != wantID {
			t.Fatalf("step %d: Find(%q) = %q, want %q", step, prefix, got, wantID)
		}
	}
}
