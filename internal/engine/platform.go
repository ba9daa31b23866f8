package engine

import (
	"path"
	"strings"

	"github.com/containerd/platforms"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Platform is an operating system and an architecture, as Go spells them, and a variant
// such as "v7" if one was stated.
type Platform struct{ OS, Architecture, Variant string }

func (p Platform) String() string { return path.Join(p.OS, p.Architecture, p.Variant) }

// Runs reports whether a machine of platform p can run an image. A variant runs the earlier ones, and a machine that
// states no variant is assumed to run all.
func (p Platform) Runs(image Platform) bool {
	return p.OS == image.OS && p.Architecture == image.Architecture && (p.Variant == "" || image.Variant <= p.Variant)
}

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
	return normalVariant(parsed.OS, parsed.Architecture, parsed.Variant), nil
}

// normalPlatform returns the platform of an engine, which reports its architecture as uname does.
func normalPlatform(os, architecture string) Platform {
	var variant string
	switch {
	case strings.HasPrefix(architecture, "armv"):
		architecture, variant = "arm", strings.TrimRight(strings.TrimPrefix(architecture, "arm"), "bejlt")
	case architecture == "i586" || architecture == "i686":
		architecture = "386"
	case architecture == "loongarch64":
		architecture = "loong64"
	}
	return normalVariant(os, architecture, variant)
}

// normalVariant returns a platform in the one spelling that can be compared.
func normalVariant(os, architecture, variant string) Platform {
	normal := platforms.Normalize(platforms.Platform{OS: os, Architecture: architecture, Variant: variant})
	if variant == "" { // for arm, Normalize guesses v7
		normal.Variant = ""
	}
	return Platform{normal.OS, normal.Architecture, normal.Variant}
}

// RunnablePlatforms returns a node's own platform, its 32-bit relative, and the platforms in a comma-separated list
// of those that it emulates.
func RunnablePlatforms(native Platform, emulated string) []Platform {
	all := []Platform{native}
	if narrow, ok := map[string]string{"amd64": "386", "arm64": "arm"}[native.Architecture]; ok {
		all = append(all, Platform{OS: native.OS, Architecture: narrow})
	}
	for text := range strings.SplitSeq(emulated, ",") {
		if platform, err := ParsePlatform(strings.TrimSpace(text)); err == nil && platform.OS != "" {
			all = append(all, platform)
		}
	}
	return all
}
