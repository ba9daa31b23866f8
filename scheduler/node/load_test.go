package node

import "testing"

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
			"measured", func() { n.SetLoad(Reading{0.7, 10.0 / 1024}) },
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
