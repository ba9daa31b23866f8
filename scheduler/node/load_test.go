package node

import "testing"

func TestLoadFollowsMeasurementsAndArrivals(t *testing.T) {
	const milli, mib = 1_000_000, 1 << 20
	var n Node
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
			"measured", func() { n.SetLoad(Resources{700 * milli, 10 * mib}, 1<<30) },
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
		{"measured again", func() { n.SetLoad(Resources{milli, mib}, 1<<30) }, Resources{}, Resources{milli, mib}},
	} {
		step.change()
		if n.Estimated() != step.estimated || n.Load() != step.load {
			t.Fatalf("%s: estimated %+v and load %+v, want %+v and %+v",
				step.name, n.Estimated(), n.Load(), step.estimated, step.load)
		}
	}
}

func TestLowOnMemoryGoesByTheMachineAndNotByItsCapacity(t *testing.T) {
	n := Node{Capacity: Resources{Memory: 2000}}
	for used, want := range map[int64]bool{0: false, 899: false, 900: true, 1000: true} {
		if n.SetLoad(Resources{Memory: used}, 1000); n.LowOnMemory() != want {
			t.Errorf("with %d of 1000 in use, LowOnMemory is %t", used, !want)
		}
	}
}
