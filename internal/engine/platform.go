package engine

import (
	"strings"

	"github.com/containerd/platforms"

	"github.com/shoal-cluster/shoal/internal/fault"
)

// Platform is an operating system and an architecture, as Go spells them.
type Platform struct{ OS, Architecture string }

func (p Platform) String() string { return p.OS + "/" + p.Architecture }

// ParsePlatform reads a platform as --platform takes it. No text gives the zero
// Platform, which asks for none in particular.
func ParsePlatform(text string) (Platform, error) {
	if text == "" {
		return Platform{}, nil
	}
	parsed, err := platforms.Parse(text)
	if err != nil {
		return Platform{}, fault.Invalid("%v", err)
	}
	return Platform{parsed.OS, parsed.Architecture}, nil
}

func normalPlatform(os, architecture string) Platform {
	// Engines report their architecture as uname does.
	switch {
	case strings.HasPrefix(architecture, "armv"):
		architecture = "arm"
	case architecture == "i586" || architecture == "i686":
		architecture = "386"
	case architecture == "loongarch64":
		architecture = "loong64"
	}
	normal := platforms.Normalize(platforms.Platform{OS: os, Architecture: architecture})
	return Platform{normal.OS, normal.Architecture}
}

// runnable returns a node's own platform, its 32-bit relative, and those in a
// list with commas that it is said to emulate.
func runnable(native Platform, emulated string) []Platform {
	all := []Platform{native}
	if narrow, ok := map[string]string{"amd64": "386", "arm64": "arm"}[native.Architecture]; ok {
		all = append(all, Platform{native.OS, narrow})
	}
	for text := range strings.SplitSeq(emulated, ",") {
		if platform, err := ParsePlatform(strings.TrimSpace(text)); err == nil && platform.OS != "" {
			all = append(all, platform)
		}
	}
	return all
}
