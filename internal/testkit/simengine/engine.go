// Package simengine is a Docker engine that runs nothing. It answers the Engine
// API with a real engine's statuses, wording and events, is cheap enough for a
// thousand in one process, and fails on demand.
//
// Containers act out a few commands (echo, cat, sleep, true, false, exit, and sh scripts of those). Any other
// command runs until it is stopped. Volumes and containers have files, if the engine has a root folder, but
// commands do not touch them. There is no network traffic and no build, and a restart policy counts only when the
// engine itself restarts. TestContract compares the rest with real Engines 20, 28 and 29.
//
// An [Engine] has a part for each kind of resource. routes.go says which part answers each call, control.go
// and faults.go have what tests call, and release.go has the differences between releases of Docker.
package simengine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"sync"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/go-units"
)

// Busybox is the image that an engine starts with. It has one ID on all engines of a platform.
const Busybox = "busybox:latest"

// Options describe an engine. The zero value is a small Engine 28 on Linux.
type Options struct {
	Name   string            // host name; default "sim-" and a random suffix
	ID     string            // default random
	Labels map[string]string // as given to dockerd --label
	CPUs   int               // default 4
	Memory int64             // in bytes; default 8 GiB
	OS     string            // default "linux"
	Arch   string            // as in GOARCH; default "amd64"

	// Root is the DockerRootDir, an absolute path. Volumes are folders in it, and so are the files of containers. The
	// engine makes it when it first needs it, and the caller deletes it. Without one, nothing has files.
	Root string

	Version       string // default "28.5.2"
	MinAPIVersion string // default "1.24"
	APIVersion    string // default "1.51"; it also chooses which release of Docker is imitated

	Registry *Registry // where pulls go; default an empty one
	NoImages bool      // start without Busybox

	ImageSize   int64             // of every image, in bytes; default 4 MiB
	ImageLabels map[string]string // of every image that is preloaded or pulled

	SharedVolumeDriver string // a driver, besides local, whose volumes have global scope
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, "sim-"+shortID(newID()))
	o.ID = cmp.Or(o.ID, newID())
	o.CPUs = cmp.Or(o.CPUs, 4)
	o.Memory = cmp.Or(o.Memory, 8*units.GiB)
	o.ImageSize = cmp.Or(o.ImageSize, 4*units.MiB)
	o.OS = cmp.Or(o.OS, "linux")
	o.Arch = cmp.Or(o.Arch, "amd64")
	o.Version = cmp.Or(o.Version, Engine28.Version)
	o.MinAPIVersion = cmp.Or(o.MinAPIVersion, Engine28.MinAPIVersion)
	o.APIVersion = cmp.Or(o.APIVersion, Engine28.APIVersion)
	if o.Registry == nil {
		o.Registry = NewRegistry()
	}
	return o
}

// Engine is a simulated engine and its http.Handler. It is safe for concurrent
// use, and has goroutines only for open requests and started containers.
type Engine struct {
	faults
	opts     *Options
	dialect  *dialect
	handlers map[Route]handler

	mu       *lock           // guards the fields below, and the state of every part
	boot     context.Context // ends with this run of the daemon, which cuts its requests
	shutDown context.CancelFunc
	requests map[Route]int
	streams  int

	clock      *clock
	index      *containerIndex
	events     *eventLog
	images     *imageStore
	volumes    *volumeStore
	networks   *networkStore
	containers *containerStore
	runner     *runner
}

// New returns a running engine.
func New(options Options) *Engine {
	opts := new(options.withDefaults())
	mu, clock, dialect := &lock{}, &clock{}, dialectOf(opts.APIVersion)
	index := &containerIndex{byID: map[string]*storedContainer{}, byName: map[string]*storedContainer{}}
	log := &eventLog{mu: mu, clock: clock, subscribers: map[chan *events.Message]struct{}{}}
	images := &imageStore{
		opts: opts, mu: mu, clock: clock, events: log, index: index,
		byID: map[string]*storedImage{}, byTag: map[string]*storedImage{},
	}
	volumes := &volumeStore{
		sharedDriver: opts.SharedVolumeDriver, dialect: dialect, disk: disk(opts.Root),
		clock: clock, events: log, index: index, byName: map[string]*volume.Volume{},
	}
	networks := &networkStore{events: log, index: index, byID: predefinedNetworks(), ports: portTable{}}
	execs := &execStore{mu: mu, events: log, byID: map[string]*exec{}}
	e := &Engine{
		opts: opts, dialect: dialect, mu: mu, requests: map[Route]int{},
		clock: clock, index: index, events: log, images: images, volumes: volumes, networks: networks,
		containers: &containerStore{
			opts: opts, dialect: dialect, clock: clock, events: log, index: index, images: images, volumes: volumes,
		},
		runner: &runner{
			dialect: dialect, disk: disk(opts.Root), mu: mu, clock: clock, events: log, index: index,
			volumes: volumes, networks: networks, execs: execs,
		},
	}
	e.handlers = e.routes(execs, &streamer{opts: opts, mu: mu, clock: clock, events: log, index: index})
	e.boot, e.shutDown = context.WithCancel(context.Background())
	if !opts.NoImages {
		e.PreloadImages(Busybox)
	}
	return e
}

// Name returns the engine's host name.
func (e *Engine) Name() string { return e.opts.Name }

// Close stops every container and cuts every request, present and future.
func (e *Engine) Close() { e.mu.do(e.halt) }

func (e *Engine) halt() {
	e.shutDown()
	clear(e.events.subscribers)
	for _, ctr := range e.index.byID {
		if ctr.running() {
			e.runner.exit(ctr, exitKilled)
		}
	}
}

// A lock is the one mutex of an engine, so a call that touches several parts is atomic. It is never held across
// network I/O. The methods of a part expect it to be held, except for handlers that stream, which take it themselves.
type lock struct{ sync.Mutex }

func (l *lock) do(f func()) {
	l.Lock()
	defer l.Unlock()
	f()
}

// A clock never gives the same time twice, so containers and events can be ordered by their times.
type clock struct{ last time.Time }

func (c *clock) tick() time.Time {
	now := time.Now().UTC()
	if !now.After(c.last) {
		now = c.last.Add(time.Nanosecond)
	}
	c.last = now
	return now
}

func newID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return hex.EncodeToString(id[:])
}

func shortID(id string) string { return id[:12] }
