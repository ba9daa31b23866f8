package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// EngineSocket is where a Docker engine usually listens.
const EngineSocket = "/var/run/docker.sock"

// usualSocket matches the paths at which clients find an engine: the system's, a rootless one, and those of the
// programs that run one on a laptop. Any other docker.sock may well be a second engine's.
var usualSocket = regexp.MustCompile(
	`^(/run(/user/\d+)?|/.*/\.(docker/(run|desktop)|colima(/[^/]+)?|orbstack/run|rd))/docker\.sock(\.raw)?$`)

// SocketMode returns the value of label.Socket.
func (c *Container) SocketMode() (string, error) {
	switch mode := c.Labels[label.Socket]; mode {
	case "", label.ReadOnlySocket, label.NodeSocket, label.FullSocket:
		return mode, nil
	default:
		return "", fault.Invalid("label %s must be %s, %s or %s, not %.200q",
			label.Socket, label.ReadOnlySocket, label.NodeSocket, label.FullSocket, mode)
	}
}

// BoundSockets returns the sources of the binds that mean the Docker socket, as they are written. Those are its usual
// paths, and the further ones given.
func (c *Container) BoundSockets(further ...string) []string {
	sources := slices.DeleteFunc(c.boundSources(), func(source string) bool {
		isSource := func(other string) bool { return canonical(other) == canonical(source) }
		return !usualSocket.MatchString(canonical(source)) && !slices.ContainsFunc(further, isSource)
	})
	slices.Sort(sources)
	return slices.Compact(sources)
}

// PathToEngine returns a bind that LeadsToEngine, though it is not one of BoundSockets.
func (c *Container) PathToEngine(further ...string) string {
	sockets := c.BoundSockets(further...)
	for _, source := range c.boundSources() {
		if LeadsToEngine(source) && !slices.Contains(sockets, source) {
			return source
		}
	}
	return ""
}

// LeadsToEngine reports whether a host path is probably an engine's socket, or a folder with one in it.
func LeadsToEngine(name string) bool {
	return path.Base(name) == path.Base(EngineSocket) || slices.Contains([]string{"/", "/run"}, canonical(name))
}

// canonical follows the one link that every host has on the way to its sockets.
func canonical(name string) string {
	if name = path.Clean(name); strings.HasPrefix(name+"/", "/var/run/") {
		return strings.TrimPrefix(name, "/var")
	}
	return name
}

// Rebind gives the engine another source for each bind that has the given one.
func (c *Container) Rebind(source, other string) {
	host := rawjson.From(c.document.GetObject("HostConfig"))
	var binds []string
	for _, bind := range host.Get("Binds").Array() {
		if rest, found := strings.CutPrefix(bind.Str, source+":"); found {
			bind.Str = other + ":" + rest
		}
		binds = append(binds, bind.Str)
	}
	if len(binds) > 0 {
		c.setHost("Binds", rawjson.Encode(binds))
	}
	if len(c.Host.Mounts) > 0 {
		c.editHostList("Mounts", func(_ int, m *rawjson.Object) {
			if m.Get("Type").Str == string(mount.TypeBind) && m.Get("Source").Str == source {
				m.Set("Source", rawjson.Encode(other))
			}
		})
	}
}

// GiveReaperItsNodesSocket is for where no agent passes the socket on. The reaper of a Testcontainers run asks for the
// path in its client's DOCKER_HOST. A manager's socket is on one node at most, so the reaper would either fail or pull
// every run to that node. A socket that is named docker.sock is left alone.
func (c *Container) GiveReaperItsNodesSocket() {
	if c.Labels[label.TestcontainersReaper] != "true" || c.Labels[label.TestcontainersRun] == "" {
		return
	}
	binds := slices.Clone(c.Host.Binds)
	for i, bind := range binds {
		source, rest, _ := strings.Cut(bind, ":")
		target, _, _ := strings.Cut(rest, ":")
		if target == EngineSocket && path.Base(source) != path.Base(EngineSocket) {
			binds[i] = EngineSocket + ":" + rest
		}
	}
	if !slices.Equal(binds, c.Host.Binds) {
		c.Host.Binds = binds
		c.setHost("Binds", rawjson.Encode(binds))
	}
}
