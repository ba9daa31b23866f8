package cluster

import (
	"slices"
	"testing"
)

func TestDerivedIsWorkedOutOnceForEachRevision(t *testing.T) {
	var d derived[int]
	var calls int
	var got []int
	for _, revision := range []uint64{0, 0, 1, 1, 5} {
		got = append(got, d.at(revision, func() int { calls++; return calls }))
	}
	if want := []int{1, 1, 2, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
