package manager

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestSmallHeapsGetALargerShare(t *testing.T) {
	percents := map[uint64]int{0: 400, 8 << 20: 400, 32 << 20: 100, 64 << 20: 50, 128 << 20: 30, 1 << 40: 30}
	for live, want := range percents {
		if got := gcPercent(live); got != want {
			t.Errorf("a heap of %d MiB may grow by %d%%, want %d%%", live>>20, got, want)
		}
	}
}

func percentAfterACollection() uint64 {
	runtime.GC()
	setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(setting)
	return setting[0].Value.Uint64()
}

func TestRoomFollowsTheHeapUnlessGOGCIsSet(t *testing.T) {
	t.Setenv("GOGC", "100")
	before := percentAfterACollection()
	tuneGC()
	if after := percentAfterACollection(); after != before {
		t.Fatalf("GOGC is set, and went from %d to %d", before, after)
	}

	t.Setenv("GOGC", "")
	tuneGC()
	view := make([]byte, 128<<20)
	await.Equal(t, "GOGC with a large heap", leastPercent, percentAfterACollection)
	runtime.KeepAlive(view)
	await.Equal(t, "GOGC with a small heap", mostPercent, percentAfterACollection)
}
