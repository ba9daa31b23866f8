package engine_test

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// An engine reports what uname says, and images say "arm".
func TestNodeWith32BitARMRunsARMImages(t *testing.T) {
	for machine, variant := range map[string]string{"armv5tel": "v5", "armv6l": "v6", "armv7l": "v7"} {
		t.Run(machine, func(t *testing.T) {
			simulate(t, simengine.Options{Arch: machine}, func(t *testing.T, r *rig) {
				r.connect()
				expect(t, "platforms", r.Status().Platforms, []engine.Platform{{OS: "linux", Architecture: "arm", Variant: variant}})
			})
		})
	}
}

func TestLoongArchIsSpelledAsImagesSpellIt(t *testing.T) {
	simulate(t, simengine.Options{Arch: "loongarch64"}, func(t *testing.T, r *rig) {
		r.connect()
		expect(t, "platforms", r.Status().Platforms, []engine.Platform{{OS: "linux", Architecture: "loong64"}})
	})
}
