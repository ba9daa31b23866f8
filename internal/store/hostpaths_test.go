package store

import (
	"fmt"
	"testing"
)

func TestHostPathsOutliveARestart(t *testing.T) {
	dir, want := t.TempDir(), HostPath{Path: "/srv/data", NodeID: "a", Filled: true, Digest: 1<<63 + 1}
	s := mustOpen(t, dir)
	must(t, s.HostPaths.Put(t.Context(), want))
	if got, fading := compact(t, s, dir).HostPaths.Get(want.Path); got != want || fading {
		t.Errorf("got %+v, fading: %t", got, fading)
	}
}

func TestHostPathsBelowAFolder(t *testing.T) {
	s := HostPathTable{inMemory()}
	for _, path := range []string{"/database", "/data0", "/data/a/b", "/data.old/a", "/data", "/data/a/b"} {
		must(t, s.Put(t.Context(), HostPath{Path: path}))
	}
	if got := s.Below("/data"); len(got) != 1 || got[0].Path != "/data/a/b" {
		t.Errorf("got %+v", got)
	}
}

func TestHostPathTableDropsWhatWasWrittenLongestAgo(t *testing.T) {
	var table hostPathRows
	for i := range MaxHostPaths {
		table.put(HostPath{Path: fmt.Sprint("/", i)})
	}
	table.put(HostPath{Path: "/0"})
	table.put(HostPath{Path: "/new"})
	_, hasRenewed := table.find("/0")
	_, hasOldest := table.find("/1")
	if len(table.Records) != MaxHostPaths || !hasRenewed || hasOldest {
		t.Errorf("it has %d records; the renewed one: %t; the oldest: %t", len(table.Records), hasRenewed, hasOldest)
	}
}
