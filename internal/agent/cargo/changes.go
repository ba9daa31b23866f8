package cargo

import (
	"context"
	"path"
	"slices"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
)

// change is a line of `docker diff`. An engine compares the container's tree with the image's. So it lists every
// folder above a change, and a folder that was removed and made again shows as the deletion of what was in it.
type change struct {
	Path string
	Kind int
}

func (c change) isDeletion() bool { return c.Kind == 2 }

func (e engine) changes(ctx context.Context, id string) ([]change, error) {
	return get[[]change](ctx, e, containerRoute(id, "changes"))
}

// asListed returns a path as it is in a list of changes, where JSON has replaced each byte that is not UTF-8.
func asListed(name string) string { return string([]rune(name)) }

// paths are clean and absolute.
type paths []string

// cover reports whether name is one of the paths, or lies below one.
func (p paths) cover(name string) bool {
	return slices.ContainsFunc(p, func(dir string) bool { return hostpath.Within(name, dir) })
}

// passThrough reports whether name is one of the paths, or lies above one.
func (p paths) passThrough(name string) bool {
	return slices.ContainsFunc(p, func(below string) bool { return hostpath.Within(below, name) })
}

func rooted(name string) string { return path.Join("/", name) }

// mountPoints leaves out those of a tmpfs, which are plain folders unless the container runs.
func (c *container) mountPoints() (points paths) {
	for _, mount := range c.Mounts {
		if mount.Type != "tmpfs" {
			points = append(points, rooted(mount.Destination))
		}
	}
	return points
}

// toCarry returns the changes that a copy needs. An engine makes mount points and the working folder by itself.
func (c *container) toCarry(changes []change) []change {
	mounts := c.mountPoints()
	changes = slices.DeleteFunc(changes, func(ch change) bool { return mounts.cover(ch.Path) })
	made := slices.Concat(mounts, paths{rooted(c.Config.WorkingDir)})
	isUsers := func(ch change) bool { return c.hasRun() || !made.passThrough(ch.Path) }
	if c.HostConfig.ReadonlyRootfs || !slices.ContainsFunc(changes, isUsers) {
		return nil
	}
	return changes
}
