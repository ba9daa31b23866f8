package locality

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/view"
)

func on(engines ...*view.Engine) func() []*view.Engine {
	return func() []*view.Engine { return engines }
}

func pin(pins *Pins, need Need, e *view.Engine) (unpin func()) {
	survey := pins.Survey([]Need{need})
	defer survey.End()
	return survey.Pin(e)
}

func TestAPinCountsForWhatIsNowhereOrOnlyPreferred(t *testing.T) {
	home, pinned := &view.Engine{}, &view.Engine{}
	for name, c := range map[string]struct {
		need Need
		want []*view.Engine
	}{
		"nowhere yet":     {Need{Nodes: on()}, []*view.Engine{pinned}},
		"somewhere":       {Need{Nodes: on(home)}, []*view.Engine{home}},
		"preferred":       {Need{Nodes: on(home), Strength: Preferred}, []*view.Engine{home, pinned}},
		"without a place": {Need{}, nil},
		"another subject": {Need{Nodes: on(), Subject: "other"}, nil},
	} {
		var pins Pins
		pin(&pins, Need{}, pinned)
		if got := pins.Survey([]Need{c.need}).Located[0].On; !slices.Equal(got, c.want) {
			t.Errorf("%s: it is on %v, want %v", name, got, c.want)
		}
	}
}

func TestFirstContainersAgreeOnANodeUntilTheLastUnpins(t *testing.T) {
	var pins Pins
	var creates sync.WaitGroup
	unpins := make([]func(), 20)
	for i := range unpins {
		creates.Go(func() {
			survey := pins.Survey([]Need{{Subject: "volume data", Nodes: on()}})
			defer survey.End()
			unpins[i] = survey.Pin(append(survey.Located[0].On, &view.Engine{})[0])
		})
	}
	creates.Wait()
	for _, unpin := range unpins {
		if got := len(pins.Pinned("volume data")); got != 1 {
			t.Fatalf("the volume is pinned to %d nodes, want 1", got)
		}
		unpin()
	}
	if len(pins.counts) > 0 {
		t.Errorf("pins are left: %v", pins.counts)
	}
}

func TestACreateWithoutNeedsDoesNotWaitForOthers(_ *testing.T) {
	var pins Pins
	defer pins.Survey([]Need{{}}).End()
	survey := pins.Survey(nil)
	unpin := survey.Pin(nil)
	survey.End()
	unpin()
}

func TestProvideStopsAtTheFirstFailure(t *testing.T) {
	calls := 0
	returns := func(err error) Need {
		return Need{Provide: func(context.Context, *view.Engine) error { calls++; return err }}
	}
	err := Provide(t.Context(), []Need{{}, returns(nil), returns(ErrNotHere), returns(nil)}, nil)
	if !errors.Is(err, ErrNotHere) || calls != 2 {
		t.Errorf("got %v after %d calls, want %v after 2", err, calls, ErrNotHere)
	}
}

func TestTallyKeepsOnlyWhatIsCounted(t *testing.T) {
	var groups Tally[string, string]
	groups.Add("data", "n1", +2)
	groups.Add("data", "n2", +1)
	groups.Add("data", "n1", -1)
	groups.Add("data", "n2", -1)
	if !maps.Equal(groups["data"], map[string]int{"n1": 1}) {
		t.Errorf("the counts are %v", groups)
	}
	groups.Add("data", "n1", -1)
	groups.Add("never added", "n1", -1)
	if len(groups) > 0 {
		t.Errorf("%v is left", groups)
	}
}
