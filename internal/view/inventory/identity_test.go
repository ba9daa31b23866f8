package inventory_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/passport"
)

func fullID(digit string) string { return strings.Repeat(digit, 64) }

// copyOf returns what a move to a node makes of a container.
func copyOf(original *view.Container, to, id string) *view.Container {
	past := &passport.Past{ID: original.PublicID(), From: original.Engine.ID, Original: original.ID}
	return &view.Container{
		Engine: unread(to), ID: id, Alias: past.ID, Name: original.Name, Labels: original.Labels,
		Passport: &passport.Passport{Past: past},
	}
}

func superseded(c view.Container, alias string) *view.Container {
	c.Name, c.Alias = view.SupersededName(c.Name, c.ID), alias
	return &c
}

func TestAnIDMeansOneContainerAtEachStageOfAMove(t *testing.T) {
	a, b, c, d := fullID("a"), fullID("b"), fullID("c"), fullID("d")
	first := &view.Container{Engine: unread("n1"), ID: a, Name: "web", Labels: map[string]string{"app": "shop"}}
	second := copyOf(first, "n2", b)
	third := copyOf(second, "n3", c)
	for _, tc := range []struct {
		name   string
		held   []*view.Container
		means  map[string]string // from a client's ID to the engine's
		listed []string          // the engine's IDs
	}{
		{"the copy stands by", []*view.Container{first, second}, map[string]string{a: a}, []string{a}},
		{"it has moved", []*view.Container{second}, map[string]string{a: b, b: b}, []string{b}},
		{"a second copy stands by", []*view.Container{second, third}, map[string]string{a: b, b: b}, []string{b}},
		{"it has moved twice", []*view.Container{third}, map[string]string{a: c, c: c}, []string{c}},
		{
			"the original is superseded",
			[]*view.Container{superseded(*first, d), second},
			map[string]string{a: b, b: b, d: a},
			[]string{a, b},
		},
		{
			"the copy is superseded",
			[]*view.Container{first, superseded(*second, d)},
			map[string]string{a: a, d: b},
			[]string{a, b},
		},
		{"only the superseded one is left", []*view.Container{superseded(*first, d)}, map[string]string{d: a}, []string{a}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			indexed := holding(tc.held...)
			list := func(filter ...filters.KeyValuePair) []string {
				found, err := indexed.List(inventory.Query{All: true, Filters: filters.NewArgs(filter...)})
				if err != nil {
					t.Fatal(err)
				}
				return engineIDs(found)
			}
			for _, id := range []string{a, b, c, d} {
				want := strings.Fields(tc.means[id])
				if got := engineIDs(indexed.Known(id)); !slices.Equal(got, want) {
					t.Errorf("Known(%.3s) = %.3s, want %.3s", id, got, want)
				}
				for _, ref := range []string{id, id[:12]} {
					got := find(indexed, ref)
					if got != tc.means[id] && (len(want) > 0 || !strings.HasPrefix(got, "404")) {
						t.Errorf("Find(%s) = %s, want %.3s", ref, got, want)
					}
					if got := list(filters.Arg("id", ref)); !slices.Equal(got, want) {
						t.Errorf("the filter id=%s gives %.3s, want %.3s", ref, got, want)
					}
				}
			}
			if got := find(indexed, "web"); tc.means[a] != "" && got != tc.means[a] {
				t.Errorf("the name means %s, and the ID %s", got, tc.means[a])
			}
			for _, got := range [][]string{list(), list(filters.Arg("label", "app=shop"))} {
				if !slices.Equal(got, tc.listed) {
					t.Errorf("the list has %.3s, want %.3s", got, tc.listed)
				}
			}
		})
	}
}

func TestPrefixOfAnAliasAndOfAnotherIDIsAmbiguous(t *testing.T) {
	moved := copyOf(&view.Container{Engine: unread("n1"), ID: "aa11", Name: "web"}, "n2", "aa12")
	indexed := holding(moved, &view.Container{Engine: unread("n1"), ID: "aa22", Name: "db"})
	for ref, want := range map[string]string{"aa1": "aa12", "aa": "400 multiple IDs found with provided prefix: aa"} {
		if got := find(indexed, ref); got != want {
			t.Errorf("Find(%q) = %q, want %q", ref, got, want)
		}
	}
	indexed.Replace(moved, nil)
	if got := find(indexed, "aa"); got != "aa22" {
		t.Errorf("after the removal, got %q", got)
	}
}

func engineIDs(containers []*view.Container) (ids []string) {
	for _, c := range containers {
		ids = append(ids, c.ID)
	}
	slices.Sort(ids)
	return ids
}
