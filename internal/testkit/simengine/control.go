package simengine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/pkg/stdcopy"
)

// Container is a container as Preload takes it and Containers reports it.
type Container struct {
	ID     string // ignored by Preload
	Name   string // generated if empty
	Image  string // default Busybox
	Labels map[string]string
	Memory int64                    // the limit, in bytes
	State  container.ContainerState // created, running or exited; default running
}

// Preload adds containers much faster than the API would, and without events.
// The running ones cost no goroutine, and run until they are stopped.
func (e *Engine) Preload(containers ...Container) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer func(was bool) { e.faults.dropEvents = was }(e.faults.dropEvents)
	e.faults.dropEvents = true
	for _, c := range containers {
		b, err := e.create(c.Name, container.CreateRequest{
			Config:     &container.Config{Image: cmp.Or(c.Image, Busybox), Labels: c.Labels, Cmd: []string{"sleep", "infinity"}},
			HostConfig: &container.HostConfig{Resources: container.Resources{Memory: c.Memory}},
		})
		if err != nil {
			return fmt.Errorf("preload on %s: %w", e.opts.Name, err)
		}
		if c.State == container.StateCreated {
			continue
		}
		if err := e.plugIn(b); err != nil {
			return fmt.Errorf("preload on %s: %w", e.opts.Name, err)
		}
		e.markRunning(b)
		if c.State == container.StateExited {
			e.exit(b, 0)
		}
	}
	return nil
}

// PreloadImages adds images without events. A reference gives the same image
// on every engine of a platform. It panics if one is malformed.
func (e *Engine) PreloadImages(refs ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, ref := range refs {
		tag := mustCanonical(ref)
		e.setTag(tag, e.storeImage(e.release(tag, 0)))
	}
}

// Exit ends a running container's process with the given code.
func (e *Engine) Exit(ref string, code int) error {
	return e.whileRunning(ref, func(b *box) {
		e.exit(b, code)
		e.autoRemove(b)
	})
}

// Print makes a running container write text to its stdout.
func (e *Engine) Print(ref, text string) error {
	return e.whileRunning(ref, func(b *box) { e.record(b, stdcopy.Stdout, []byte(text)) })
}

// SetHealth gives a running container the result of a health check.
func (e *Engine) SetHealth(ref string, health container.HealthStatus) error {
	return e.whileRunning(ref, func(b *box) {
		b.health = health
		e.emitContainer(b, events.ActionHealthStatus+events.Action(": "+health), nil)
	})
}

func (e *Engine) whileRunning(ref string, act func(*box)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	b, err := e.findContainer(ref)
	if err != nil {
		return err
	}
	if !b.running() {
		return notRunning(b)
	}
	act(b)
	return nil
}

// Containers returns what the engine holds, newest first.
func (e *Engine) Containers() []Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	var list []Container
	for _, b := range e.newestFirst() {
		list = append(list, Container{
			ID: b.id, Name: b.name, Image: b.config.Image, Labels: maps.Clone(b.config.Labels), Memory: b.host.Memory, State: b.state,
		})
	}
	return list
}

// Images returns the ID of the image under each tag.
func (e *Engine) Images() map[string]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := map[string]string{}
	for tag, img := range e.tags {
		ids[tag] = img.id
	}
	return ids
}

// Volumes returns the names of the engine's volumes, in order.
func (e *Engine) Volumes() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.volumes))
}

// Networks returns the names of the engine's networks, in order.
func (e *Engine) Networks() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.networks))
}

// Requests counts the calls that have arrived for the given routes, or for all
// if none is given, whether or not they were answered.
func (e *Engine) Requests(routes ...Route) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	total := 0
	for route, n := range e.requests {
		if len(routes) == 0 || slices.Contains(routes, route) {
			total += n
		}
	}
	return total
}

// OpenStreams counts the calls of events, logs, stats, wait, attach, exec and pull now in progress.
func (e *Engine) OpenStreams() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.streams
}
