package node

import (
	"testing"
	"time"
)

func TestLoadFollowsMeasurementsAndArrivals(t *testing.T) {
	const milli, mib = 1_000_000, 1 << 20
	n := Node{Capacity: Resources{1000 * milli, 1024 * mib}}
	unlimited, limited := &Container{}, &Container{Resources: Resources{Memory: 50 * mib}}
	for _, step := range []struct {
		name            string
		change          func()
		estimated, load Resources
	}{
		{
			"one without limits", func() { n.Add(unlimited) },
			Resources{100 * milli, 200 * mib},
			Resources{100 * milli, 200 * mib},
		},
		{
			"measured", func() { n.SetLoad(Reading{CPU: 0.7, Memory: 10.0 / 1024}) },
			Resources{100 * milli, 200 * mib},
			Resources{700 * milli, 10 * mib},
		},
		{
			"one with a memory limit", func() { n.Add(limited) },
			Resources{200 * milli, 250 * mib},
			Resources{800 * milli, 60 * mib},
		},
		{
			"an exited one", func() { n.Add(&Container{Released: true}) },
			Resources{200 * milli, 250 * mib},
			Resources{800 * milli, 60 * mib},
		},
		{
			"both leave, and the measurement stands", func() { n.Remove(limited); n.Remove(unlimited) },
			Resources{},
			Resources{700 * milli, 10 * mib},
		},
		{
			"one comes after those have left", func() { n.Add(unlimited) },
			Resources{100 * milli, 200 * mib},
			Resources{800 * milli, 210 * mib},
		},
		{"measured again", func() { n.SetLoad(Reading{}) }, Resources{100 * milli, 200 * mib}, Resources{}},
	} {
		step.change()
		if n.Estimated() != step.estimated || n.Load() != step.load {
			t.Fatalf("%s: estimated %+v and load %+v, want %+v and %+v",
				step.name, n.Estimated(), n.Load(), step.estimated, step.load)
		}
	}
}

func TestContainerThatChangesIsNotNewLoad(t *testing.T) {
	n, c := Node{}, &Container{ID: "measured"}
	n.Add(c)
	n.SetLoad(Reading{})
	n.Remove(c)
	if n.Add(c); n.Load() != (Resources{}) {
		t.Errorf("the load is %+v, want none", n.Load())
	}
}

func TestCPUIsAveragedAndTakesOverFromTheEstimates(t *testing.T) {
	n := Node{Capacity: Resources{NanoCPUs: 10e9, Memory: 1000}}
	n.Add(&Container{Resources: Resources{NanoCPUs: 2e9, Memory: 100}})
	for _, step := range []struct {
		span time.Duration
		cpus int64 // in tenths
	}{
		{time.Second, 27},     // 10 - 8 / e^0.1
		{9 * time.Second, 70}, // 10 - 8 / e
		{50 * time.Second, 99},
	} {
		n.SetLoad(Reading{CPU: 1, Memory: 0.5, Span: step.span})
		if got := n.Load(); got.NanoCPUs/1e8 != step.cpus || got.Memory != 500 {
			t.Errorf("after %s more the load is %+v, want %d tenths of a CPU and 500 bytes", step.span, got, step.cpus)
		}
	}
}
