package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/view"
)

// Query selects containers as `docker ps` does.
type Query struct {
	All     bool
	Limit   int
	Filters filters.Args
	// Descends answers the "ancestor" filter, which takes knowledge of images.
	Descends func(*view.Container) bool
}

// ListsAll reports whether the query goes beyond the running containers of healthy nodes.
func (q Query) ListsAll() bool { return q.All || q.Limit > 0 || len(q.Filters.Get("status")) > 0 }

// List returns the containers that the query selects, newest first.
func (v *Inventory) List(query Query) ([]*view.Container, error) {
	tests, err := v.compile(query)
	if err != nil {
		return nil, err
	}
	selected := slices.DeleteFunc(v.candidates(query.Filters), func(c *view.Container) bool {
		return slices.ContainsFunc(tests, func(passes test) bool { return !passes(c) })
	})
	sortNewestFirst(selected)
	if query.Limit > 0 && query.Limit < len(selected) {
		selected = selected[:query.Limit]
	}
	return selected, nil
}

func newestFirst(a, b *view.Container) int {
	return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.PublicID(), b.PublicID()))
}

// sortNewestFirst sorts a compact copy of the creation times, since a million containers do not fit in a processor's
// cache.
func sortNewestFirst(containers []*view.Container) {
	type dated struct {
		created   int64
		container *view.Container
	}
	order := make([]dated, len(containers))
	for i, c := range containers {
		order[i] = dated{c.Created.UnixNano(), c}
	}
	slices.SortFunc(order, func(a, b dated) int {
		if a.created != b.created {
			return cmp.Compare(b.created, a.created)
		}
		return newestFirst(a.container, b.container)
	})
	for i, d := range order {
		containers[i] = d.container
	}
}

// candidates uses an index to narrow the search, where a filter allows.
func (v *Inventory) candidates(args filters.Args) []*view.Container {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if len(args.Get("id")) > 0 {
		var found []*view.Container
		for _, prefix := range args.Get("id") {
			if matches := v.withIDPrefix(prefix); len(matches) == 1 && !slices.Contains(found, matches[0]) {
				found = append(found, matches[0])
			}
		}
		return found
	}
	if labels := args.Get("label"); len(labels) > 0 {
		return slices.DeleteFunc(v.withRarestLabel(labels), v.standsBy)
	}
	return slices.DeleteFunc(slices.AppendSeq(make([]*view.Container, 0, v.ids.Len()), v.ids.prefixed("")), v.standsBy)
}

// withRarestLabel returns the containers that have the least common of the labels. Compose asks for a rare label
// together with one that all its containers have. Each round tries every label with a higher limit, so a common one
// is never read in full.
func (v *Inventory) withRarestLabel(labels []string) []*view.Container {
	for limit := 64; ; limit *= 8 {
		for _, term := range labels {
			key, value, hasValue := strings.Cut(term, "=")
			matches := v.labels[key].all
			if hasValue {
				matches = v.labels[key][value].all
			}
			if found := first(limit+1, matches); len(found) <= limit {
				return found
			}
		}
	}
}
