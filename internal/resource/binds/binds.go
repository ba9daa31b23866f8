// Package binds decides which nodes may run a container that mounts host paths, so that identical containers see
// the same files.
//
// A survey asks every agent what it has at a path. The store records which node's files the path's containers have
// been given, and that node is called the path's home. The survey and the record together decide where the next
// container may go. Surveys are cached, so the chosen node is asked again before it gets the container.
package binds

import (
	"context"
	"path"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/moby/locker"
	"golang.org/x/sync/singleflight"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// keptSurveys is small because each survey has an entry for every node.
const keptSurveys = 256

// These paths describe the host itself. A container that mounts one wants the version of its own node.
var (
	// Only these folders themselves count. Paths below them are treated like any other.
	hostFolders = []string{
		"/", "/bin", "/etc", "/etc/ssl", "/lib", "/lib64", "/sbin", "/tmp", "/usr", "/usr/bin", "/usr/lib",
		"/usr/src", "/var", "/var/lib", "/var/log", "/var/tmp",
	}
	// These count with everything below them.
	hostTrees = []string{
		"/boot", "/dev", "/proc", "/run", "/sys", "/var/run", "/tmp/.X11-unix",
		"/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/machine-id", "/etc/os-release", "/etc/lsb-release",
		"/etc/localtime", "/etc/timezone", "/etc/passwd", "/etc/group", "/etc/shadow", "/etc/nsswitch.conf",
		"/etc/mtab", "/etc/docker", "/etc/pki", "/etc/ca-certificates", "/etc/ssl/certs",
		"/usr/share/ca-certificates", "/usr/share/zoneinfo", "/lib/modules", "/usr/lib/modules",
		"/usr/lib/os-release", "/usr/bin/docker", "/usr/local/bin/docker", "/usr/libexec/docker",
		"/var/lib/containerd", "/var/lib/dbus", "/var/lib/docker", "/var/log/journal",
	}
)

// Agents asks a node's agent about paths on its host.
type Agents interface {
	LookUpPaths(ctx context.Context, id, addr string, question agent.PathsQuestion) ([]hostpath.State, error)
}

// Records is the part of the store that remembers paths.
type Records interface {
	Format() int
	Get(path string) (record store.HostPath, fading bool)
	Below(dir string) []store.HostPath
	Put(ctx context.Context, record store.HostPath) error
}

// Config describes a finder.
type Config struct {
	Engines    *view.Roster
	Containers *inventory.Inventory
	Agents     Agents // nil in a cluster without agents
	Records    Records
	// PerNode has the paths at and below which each node is meant to have files of its own.
	PerNode []string
}

// Finder finds the nodes that have the right files for a container. It is safe for concurrent use.
type Finder struct {
	Config
	surveys   *lru.Cache[Use, *survey]
	surveying singleflight.Group
	recording locker.Locker // by path
	admitted  sync.Map      // the IDs of the containers that are being started
	// unsaved has the records that the store cannot take until every manager is upgraded.
	unsaved *lru.Cache[string, store.HostPath]
}

// NewFinder returns a finder with an empty cache.
func NewFinder(config Config) *Finder {
	f := &Finder{Config: config}
	f.surveys, _ = lru.New[Use, *survey](keptSurveys) // fails only for a size below 1
	f.unsaved, _ = lru.New[string, store.HostPath](store.MaxHostPaths)
	return f
}

// Access is what a container wants of a path.
type Access int

const (
	// Own is for a container that takes whatever its node has there, so the path need only exist.
	Own Access = iota
	// Read needs the files that the path's other containers have, or a copy of them.
	Read
	// Write needs those files too. If the container is given a copy, that copy's node becomes the path's home.
	Write
)

// Use is one path of one container.
type Use struct {
	Path   string
	Access Access
}

// details says how much an agent must report about a path for each access.
var details = [...]hostpath.Detail{Own: hostpath.Existence, Read: hostpath.Outline, Write: hostpath.Contents}

func (f *Finder) isPerNode(name string) bool {
	contains := func(dir string) bool { return hostpath.Within(name, dir) }
	return slices.Contains(hostFolders, name) || slices.ContainsFunc(hostTrees, contains) ||
		slices.ContainsFunc(f.PerNode, contains) || path.Base(name) == "docker.sock"
}

// Having returns the IDs of the healthy nodes that have all the paths. In a cluster without agents, it assumes
// that every node does.
func (f *Finder) Having(ctx context.Context, paths []string) map[string]bool {
	var uses []Use
	for _, name := range paths {
		uses = append(uses, Use{name, Own})
	}
	surveys := f.survey(ctx, uses)
	having := map[string]bool{}
	for _, e := range f.Engines.Healthy() {
		lacks := func(s *survey) bool { return !s.states[e].Exists() }
		having[e.ID] = f.Agents == nil || !slices.ContainsFunc(surveys, lacks)
	}
	return having
}

// users returns the nodes whose containers mount a path.
func (f *Finder) users(name string) []*view.Engine {
	return view.EnginesOf(f.Containers.UsingPath(name))
}
