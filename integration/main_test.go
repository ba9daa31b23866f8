package integration

import (
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

// quickRelist has the manager read each engine in full several times a second.
var quickRelist = []string{"--engine-refresh-min-interval", "200ms", "--engine-refresh-max-interval", "300ms"}

// noRelist turns off full readings of the engines, so the manager learns of changes only from events.
var noRelist = []string{"--engine-refresh-min-interval", "1h", "--engine-refresh-max-interval", "1h"}

const noFit = "no resources available to schedule container: "

func TestMain(m *testing.M) {
	rig.RunAsShoal()
	// The tests mostly wait, for probes and gossip, so one per CPU is too few. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// skipIfShort leaves a test out of `make quick`. It is for one that waits 20 seconds or more for a timeout of
// the product, holds up the others for seconds, or needs much CPU, a browser or another build of Shoal.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out slow tests")
	}
}

// scaled is a scenario's figure, or a tenth of it under the race detector,
// which makes everything ten times slower.
func scaled(n int) int {
	build, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return n / 10
	}
	return n
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// statuses counts answers by their status.
func statuses(answers []rig.Answer) map[int]int {
	counts := map[int]int{}
	for _, answer := range answers {
		counts[answer.Status]++
	}
	return counts
}

// sum adds up a figure over engines.
func sum(engines []*rig.Engine, figure func(*rig.Engine) int) int {
	total := 0
	for _, engine := range engines {
		total += figure(engine)
	}
	return total
}
