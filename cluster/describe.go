package cluster

import (
	"cmp"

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

// Traits returns the fields of /info that hold for the healthy, active nodes together, since those get the new
// containers. If there is none, it goes by what the others last said.
func (c *Cluster) Traits() rawjson.Object { return c.traits.at(c.revision(), c.mergeTraits) }

func (c *Cluster) mergeTraits() rawjson.Object {
	var active, others []engine.Traits
	for _, e := range c.Engines.All() {
		switch status := e.Status(); {
		case status.Traits == nil:
		case status.State == view.Healthy && !status.Cordoned:
			active = append(active, status.Traits)
		default:
			others = append(others, status.Traits)
		}
	}
	if active == nil {
		active = others
	}
	return engine.MergeTraits(active)
}
