package engine_test

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/simengine"
)

// An engine reports what uname says, and images say "arm".
func TestNodeWith32BitARMRunsARMImages(t *testing.T) {
	for _, machine := range []string{"armv6l", "armv7l"} {
		t.Run(machine, func(t *testing.T) {
			simulate(t, simengine.Options{Arch: machine}, func(t *testing.T, r *rig) {
				r.connect()
				expect(t, "platforms", r.Status().Platforms, []engine.Platform{{OS: "linux", Architecture: "arm"}})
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
