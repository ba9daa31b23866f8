package chaos

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

var (
	seed     = flag.Uint64("seed", 0, "the seed of the faults (default: random on real engines, fixed on simulated ones)")
	duration = flag.Duration("duration", 0, "how long the faults last; without it there is no run on real engines")
)

// variedSeed fits most kinds of fault into 30 s, and leaves the time for a fenced move.
const variedSeed = 5

func TestRealEngines(t *testing.T) {
	if *duration == 0 {
		t.Skip("`make chaos` runs this")
	}
	check(t, lab.Check(RealEngines[:]...))
	r := runWithFaults(t, Config{Seed: cmp.Or(*seed, 1+rand.Uint64N(1e9)), Duration: *duration})
	clearOut(t, r)
}

func TestSimulatedEngines(t *testing.T) {
	labtest.Require(t)
	r := runWithFaults(t, Config{
		Simulated: true, Seed: cmp.Or(*seed, variedSeed), Duration: cmp.Or(*duration, 30*time.Second),
	})
	t.Run("a planted duplicate is caught", func(t *testing.T) { plantDuplicate(t, r) })
	clearOut(t, r)
}

// runWithFaults returns a cluster that has been through the faults, and has then passed every check.
func runWithFaults(t *testing.T, config Config) *Run {
	t.Logf("seed %d, %s of faults", config.Seed, config.Duration)
	config.Binary, config.Logf = buildShoal(t), t.Logf
	ctx, cancel := context.WithTimeout(t.Context(), config.Duration+10*time.Minute)
	defer cancel()
	r, err := Begin(ctx, config)
	check(t, err)
	t.Cleanup(func() {
		if err := r.CheckLogs(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			dir, err := r.Keep()
			t.Logf("seed %d failed, with these faults:\n%vLogs and history: %s",
				config.Seed, History{Faults: r.History().Faults}, cmp.Or(dir, fmt.Sprint(err)))
		}
		check(t, r.Close())
	})

	check(t, r.Stress(ctx))
	violations, restErr := r.AwaitRest(ctx)
	tally, err := r.Tally()
	check(t, errors.Join(restErr, err))
	t.Logf("the run had:\n%v", tally)
	failOn(t, r, violations)
	if tally.Elections == 0 || tally.Rescheduled == 0 || tally.Moves == 0 {
		t.Fatal("a run without elections, reschedulings and moves proves too little")
	}
	return r
}

func clearOut(t *testing.T, r *Run) {
	check(t, r.Clear(t.Context()))
	violations, err := r.AwaitRest(t.Context())
	check(t, err)
	failOn(t, r, violations)
}

// plantDuplicate goes behind the managers' backs, to copy a container to another engine. They
// are paused meanwhile, or the primary might rename or remove the copy before the checker sees it.
func plantDuplicate(t *testing.T, r *Run) {
	state, err := r.cluster.observe(t.Context())
	check(t, err)
	original := state.current()[0]
	other := r.cluster.nodes[slices.IndexFunc(r.cluster.nodes, func(n *node) bool { return n.Name != original.Node })]
	for _, m := range r.cluster.managers {
		check(t, m.pause(t.Context()))
	}
	config := &container.Config{Image: lab.Image, Labels: map[string]string{label.SwarmID: original.SwarmID}}
	planted, err := other.api.ContainerCreate(t.Context(), config, nil, nil, nil, original.Name)
	check(t, err)

	found, err := other.containers(t.Context())
	check(t, err)
	state.Containers = append(state.Containers,
		slices.DeleteFunc(found, func(f Found) bool { return f.ID != planted.ID })...)
	violations := Check(r.record.snapshot(), state)
	for _, want := range []Invariant{ExactlyOnce, UniqueNames} {
		if !slices.ContainsFunc(violations, func(v Violation) bool {
			return v.Invariant == want && slices.Contains(v.Suspects, original)
		}) {
			t.Errorf("%v has a duplicate, and %q is not among %v", original, want, violations)
		}
	}
	check(t, other.api.ContainerRemove(t.Context(), planted.ID, container.RemoveOptions{}))
	for _, m := range r.cluster.managers {
		check(t, m.resume(t.Context()))
	}
	violations, err = r.awaitRest(t.Context(), 0)
	check(t, err)
	failOn(t, r, violations)
}

func failOn(t *testing.T, r *Run, violations []Violation) {
	t.Helper()
	for _, v := range violations {
		t.Errorf("%v\n%v", v, r.History().About(v.Suspects...))
	}
	if len(violations) > 0 {
		t.FailNow()
	}
}

// buildShoal returns the path of the binary under test. It has the race detector if the tests do.
func buildShoal(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "shoal")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	out, err := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-o", path, "../../..").CombinedOutput()
	if err != nil {
		t.Fatalf("build shoal: %v\n%s", err, out)
	}
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
