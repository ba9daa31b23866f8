package inventory_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

func FuzzListFilters(f *testing.F) {
	for _, seed := range []string{
		`{"label":["app=shop","app"]}`, `{"name":{"^/w.b$":true}}`, `{"id":["a"],"node":["alpha"]}`,
		`{"publish":["80-90/tcp"],"expose":["53"]}`,
		`{"status":["exited"],"exited":["3"]}`, `{"before":["web"],"since":["db"]}`,
		`{"volume":["x"],"network":["y"],"health":["none"],"is-task":["1"]}`,
	} {
		f.Add(seed)
	}
	node := unread("alpha")
	var all []*view.Container
	for i, name := range []string{"web", "db", "cache"} {
		labels := map[string]string{"app": []string{"shop", ""}[i%2]}
		all = append(all, &view.Container{Engine: node, ID: "a" + strconv.Itoa(i), Name: name, Labels: labels})
	}
	indexed := holding(all...)
	f.Fuzz(func(t *testing.T, text string) {
		args, err := filters.FromJSON(text)
		if err != nil || inventory.CheckFilterSize(args) != nil {
			return
		}
		list, err := indexed.List(inventory.Query{All: true, Filters: args})
		if err != nil && !errdefs.IsInvalidArgument(err) && !errdefs.IsNotFound(err) {
			t.Fatalf("the client is not told that the fault is its own: %v", err)
		}
		for i, c := range list {
			if !args.MatchKVList("label", c.Labels) || slices.Contains(list[:i], c) {
				t.Fatalf("%s is listed wrongly, or twice", c.Name)
			}
		}
	})
}
