package engine

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// An engine reports its architecture as uname does, and images have other names for some.
func TestEnginesPlatformIsSpelledAsImagesSpellIt(t *testing.T) {
	for machine, want := range map[string]Platform{
		"armv5tel":    {"linux", "arm", "v5"},
		"armv6l":      {"linux", "arm", "v6"},
		"armv7l":      {"linux", "arm", "v7"},
		"loongarch64": {"linux", "loong64", ""},
	} {
		info, _, err := connect(t, simulated(t, simengine.Options{Arch: machine})).ReadInfo(t.Context(), nil)
		check(t, err)
		equal(t, machine, RunnablePlatforms(info.Platforms[0], ""), []Platform{want})
	}
}
