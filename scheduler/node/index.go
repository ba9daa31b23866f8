package node

import (
	"slices"
	"sort"
	"strings"
)

// An index is a sorted list of strings, repeats allowed. Unlike a map it costs
// only a string header an entry, and it can be searched by prefix.
type index []string

func (x index) with(s string) index {
	i, _ := slices.BinarySearch(x, s)
	return slices.Insert(x, i, s)
}

func (x index) without(s string) index {
	if i, found := slices.BinarySearch(x, s); found {
		return slices.Delete(x, i, i+1)
	}
	return x
}

func (x index) has(s string) bool {
	_, found := slices.BinarySearch(x, s)
	return found
}

func (x index) count(s string) int {
	first, _ := slices.BinarySearch(x, s)
	return sort.Search(len(x)-first, func(i int) bool { return x[first+i] != s })
}

// hasMatch reports whether p matches an entry. It tries only those that start
// with p's prefix.
func (x index) hasMatch(p *pattern) bool {
	i, found := slices.BinarySearch(x, p.prefix)
	if p.isLiteral() {
		return found
	}
	for ; i < len(x) && strings.HasPrefix(x[i], p.prefix); i++ {
		if p.matches(x[i]) {
			return true
		}
	}
	return false
}
