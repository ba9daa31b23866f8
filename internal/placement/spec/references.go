package spec

import (
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ResolveContainers calls resolve for each container that the request shares
// something with, and puts what it returns in the reference's place.
func (c *Container) ResolveContainers(resolve func(ref string) string) {
	for _, field := range []struct {
		key     string
		entries []string
	}{{"Links", c.Host.Links}, {"VolumesFrom", c.Host.VolumesFrom}} {
		if resolved := resolveEntries(field.entries, resolve); !slices.Equal(resolved, field.entries) {
			c.setHost(field.key, rawjson.Encode(resolved))
		}
	}
	for _, field := range []struct{ key, mode string }{
		{"NetworkMode", string(c.Host.NetworkMode)},
		{"PidMode", string(c.Host.PidMode)},
		{"IpcMode", string(c.Host.IpcMode)},
	} {
		if ref, shared := strings.CutPrefix(field.mode, "container:"); shared {
			if resolved := resolve(ref); resolved != ref {
				c.setHost(field.key, rawjson.Encode("container:"+resolved))
			}
		}
	}
}

// resolveEntries resolves entries of the form REF[:DETAIL].
func resolveEntries(entries []string, resolve func(string) string) []string {
	resolved := make([]string, len(entries))
	for i, entry := range entries {
		ref, _, _ := strings.Cut(entry, ":")
		resolved[i] = resolve(ref) + entry[len(ref):]
	}
	return resolved
}
