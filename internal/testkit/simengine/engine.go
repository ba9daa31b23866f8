// Package simengine is a Docker engine that runs nothing. It answers the Engine
// API with a real engine's statuses, wording and events, is cheap enough for a
// thousand in one process, and fails on demand.
//
// Containers act out a few commands (echo, cat, sleep, true, false, exit and sh
// over those); any other runs until it is stopped. Only volumes have files,
// there is no traffic and no build, and a restart policy counts only when the
// engine itself restarts. A contract test holds the rest to real engines.
package simengine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"sync"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/network"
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

	Version       string // default "28.5.2"
	MinAPIVersion string // default "1.24"
	APIVersion    string // default "1.51"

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
	o.Version = cmp.Or(o.Version, "28.5.2")
	o.MinAPIVersion = cmp.Or(o.MinAPIVersion, "1.24")
	o.APIVersion = cmp.Or(o.APIVersion, "1.51")
	if o.Registry == nil {
		o.Registry = NewRegistry()
	}
	return o
}

// Engine is a simulated engine and its http.Handler. It is safe for concurrent
// use, and has goroutines only for open requests and started containers.
type Engine struct {
	opts Options

	mu       sync.Mutex      // guards all below and all it points to; never held across I/O
	boot     context.Context // ends with this run of the daemon, and cuts its requests
	shutDown context.CancelFunc
	lastTick time.Time

	containers map[string]*box // by ID
	names      map[string]*box
	execs      map[string]*exec
	hostPorts  map[hostPort][]string // the addresses at which each is taken
	images     map[string]*storedImage
	tags       map[string]*storedImage
	volumes    map[string]*volume.Volume
	files      map[string]tree             // by volume
	networks   map[string]*network.Inspect // by name

	history     []*events.Message
	subscribers map[chan *events.Message]struct{}

	faults   faults
	requests map[Route]int
	streams  int
}

// New returns a running engine.
func New(opts Options) *Engine {
	e := &Engine{
		opts:        opts.withDefaults(),
		containers:  map[string]*box{},
		names:       map[string]*box{},
		execs:       map[string]*exec{},
		hostPorts:   map[hostPort][]string{},
		images:      map[string]*storedImage{},
		tags:        map[string]*storedImage{},
		volumes:     map[string]*volume.Volume{},
		files:       map[string]tree{},
		networks:    predefinedNetworks(),
		subscribers: map[chan *events.Message]struct{}{},
		requests:    map[Route]int{},
	}
	e.boot, e.shutDown = context.WithCancel(context.Background())
	if !opts.NoImages {
		e.PreloadImages(Busybox)
	}
	return e
}

// Name returns the engine's host name.
func (e *Engine) Name() string { return e.opts.Name }

// Close stops every container and cuts every request, present and future.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.halt()
}

func (e *Engine) halt() {
	e.shutDown()
	clear(e.subscribers)
	for _, b := range e.containers {
		if b.running() {
			e.exit(b, exitKilled)
		}
	}
}

// tick reads the clock and never repeats itself, so time orders containers and events.
func (e *Engine) tick() time.Time {
	now := time.Now().UTC()
	if !now.After(e.lastTick) {
		now = e.lastTick.Add(time.Nanosecond)
	}
	e.lastTick = now
	return now
}

func newID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return hex.EncodeToString(id[:])
}

func shortID(id string) string { return id[:12] }
