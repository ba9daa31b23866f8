package spec

import (
	"path"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const engineSocket = "/var/run/docker.sock"

// GiveReaperItsNodesSocket is for the reaper of a Testcontainers run, which mounts the path in
// its client's DOCKER_HOST. A manager's socket is on one node at most, so the reaper would fail,
// or draw every run there. A socket that is named as an engine's is left alone.
func (c *Container) GiveReaperItsNodesSocket() {
	if c.Labels[label.TestcontainersReaper] != "true" || c.Labels[label.TestcontainersRun] == "" {
		return
	}
	binds := slices.Clone(c.Host.Binds)
	for i, bind := range binds {
		source, rest, _ := strings.Cut(bind, ":")
		if target, _, _ := strings.Cut(rest, ":"); target == engineSocket && path.Base(source) != path.Base(engineSocket) {
			binds[i] = engineSocket + ":" + rest
		}
	}
	if !slices.Equal(binds, c.Host.Binds) {
		c.Host.Binds = binds
		c.setHost("Binds", rawjson.Encode(binds))
	}
}
