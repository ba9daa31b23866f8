package cluster

import (
	"cmp"
	"slices"

	"github.com/docker/docker/api/types/versions"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// versionWithoutEngines is the first release of Docker with engine.MaxAPIVersion. Tools that compare the server's
// version with the least that they need must get one from a manager that has no node yet.
const versionWithoutEngines = "28.3.0"

// DockerVersion returns the version of the oldest engine, healthy or not. With Classic, it is that by which tools knew
// Classic Swarm.
func (c *Cluster) DockerVersion() string {
	if c.config.Classic {
		return "swarm/" + c.config.Version
	}
	oldest := &engine.Info{Version: versionWithoutEngines}
	for _, e := range c.Engines.All() {
		if info := &e.Status().Info; info.Version != "" && (oldest.API.Max == "" || isOlder(info, oldest)) {
			oldest = info
		}
	}
	return oldest.Version
}

// isOlder goes by the API first, because the version of a development build need not be a number.
func isOlder(a, b *engine.Info) bool {
	if a.API.Max != b.API.Max {
		return versions.LessThan(a.API.Max, b.API.Max)
	}
	return a.Version != b.Version && cmp.Less(human.NaturalKey(a.Version), human.NaturalKey(b.Version))
}

// Traits returns the fields of /info that hold for the healthy nodes together. If there is none, it goes by what
// the others last said.
func (c *Cluster) Traits() rawjson.Object {
	engines := c.Engines.All()
	if slices.ContainsFunc(engines, (*view.Engine).Healthy) {
		engines = slices.DeleteFunc(engines, func(e *view.Engine) bool { return !e.Healthy() })
	}
	traits := make([]engine.Traits, 0, len(engines))
	for _, e := range engines {
		if own := e.Status().Traits; own != nil {
			traits = append(traits, own)
		}
	}
	return engine.MergeTraits(traits)
}
