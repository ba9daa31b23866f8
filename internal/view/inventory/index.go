package inventory

import (
	"cmp"
	"iter"
	"maps"
	"strings"

	"github.com/google/btree"

	"github.com/shoal-cluster/shoal/internal/view"
)

// An index finds containers by a value, which several may share.
type index interface {
	add(value string, c *view.Container)
	remove(value string, c *view.Container)
}

// A lookup is an index that finds only whole values. It is cheaper than a tree.
type lookup map[string]set

// A set holds containers. It needs no map for just one, which is what nearly every name has.
type set struct {
	one  *view.Container
	many map[*view.Container]struct{}
}

func (x lookup) add(value string, c *view.Container) {
	switch s := x[value]; {
	case s.many != nil:
		s.many[c] = struct{}{}
	case s.one != nil:
		x[value] = set{many: map[*view.Container]struct{}{s.one: {}, c: {}}}
	default:
		x[value] = set{one: c}
	}
}

func (x lookup) remove(value string, c *view.Container) {
	s := x[value]
	if delete(s.many, c); s.one == c || s.one == nil && len(s.many) == 0 {
		delete(x, value)
	}
}

func (x lookup) equal(value string) iter.Seq[*view.Container] {
	return func(yield func(*view.Container) bool) { x[value].all(yield) }
}

func (x lookup) all(yield func(*view.Container) bool) {
	for _, s := range x {
		for c := range s.all {
			if !yield(c) {
				return
			}
		}
	}
}

func (s set) all(yield func(*view.Container) bool) {
	if s.one != nil {
		yield(s.one)
		return
	}
	maps.Keys(s.many)(yield)
}

// A tree is an index that can also find values by a prefix.
type tree struct{ *btree.BTreeG[entry] }

type entry struct {
	value     string
	container *view.Container // nil in a search's pivot, which sorts first
}

func newTree() tree {
	const degree = 32
	return tree{btree.NewG(degree, func(a, b entry) bool {
		if order := strings.Compare(a.value, b.value); order != 0 {
			return order < 0
		}
		if a.container == nil || b.container == nil {
			return b.container != nil
		}
		return byID(a.container, b.container) < 0
	})}
}

func byID(a, b *view.Container) int {
	return cmp.Or(strings.Compare(a.ID, b.ID), strings.Compare(a.Engine.ID, b.Engine.ID))
}

func (x tree) add(value string, c *view.Container)    { x.ReplaceOrInsert(entry{value, c}) }
func (x tree) remove(value string, c *view.Container) { x.Delete(entry{value, c}) }

func (x tree) equal(value string) iter.Seq[*view.Container] {
	return x.while(value, func(found string) bool { return found == value })
}

func (x tree) prefixed(prefix string) iter.Seq[*view.Container] {
	return x.while(prefix, func(found string) bool { return strings.HasPrefix(found, prefix) })
}

func (x tree) while(from string, matches func(value string) bool) iter.Seq[*view.Container] {
	return func(yield func(*view.Container) bool) {
		x.AscendGreaterOrEqual(entry{value: from}, func(e entry) bool { return matches(e.value) && yield(e.container) })
	}
}
