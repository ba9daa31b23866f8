package simengine

import (
	"cmp"
	"context"
	"encoding/json"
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
	defer func(was bool) { e.events.dropping = was }(e.events.dropping)
	e.events.dropping = true
	forever := []string{"sleep", "infinity"}
	for _, c := range containers {
		ctr, err := e.containers.add(c.Name, container.CreateRequest{
			Config:     &container.Config{Image: cmp.Or(c.Image, Busybox), Labels: c.Labels, Cmd: forever},
			HostConfig: &container.HostConfig{Resources: container.Resources{Memory: c.Memory}},
		})
		if err != nil {
			return fmt.Errorf("preload on %s: %w", e.opts.Name, err)
		}
		if c.State == container.StateCreated {
			continue
		}
		if err := e.networks.attach(ctr); err != nil {
			return fmt.Errorf("preload on %s: %w", e.opts.Name, err)
		}
		e.runner.markRunning(ctr)
		if c.State == container.StateExited {
			e.runner.exit(ctr, 0)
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
		e.images.setTag(tag, e.images.add(e.images.build(tag, 0)))
	}
}

// Exit ends a running container's process with the given code.
func (e *Engine) Exit(ref string, code int) error {
	return e.whileRunning(ref, func(ctr *storedContainer) {
		e.runner.exit(ctr, code)
		e.runner.autoRemove(ctr)
	})
}

// Print makes a running container write text to its stdout.
func (e *Engine) Print(ref, text string) error {
	return e.whileRunning(ref, func(ctr *storedContainer) { e.runner.record(ctr, stdcopy.Stdout, []byte(text)) })
}

// SetHealth gives a running container the result of a health check.
func (e *Engine) SetHealth(ref string, health container.HealthStatus) error {
	return e.whileRunning(ref, func(ctr *storedContainer) {
		ctr.health = health
		e.events.emitContainer(ctr, events.ActionHealthStatus+events.Action(": "+health), nil)
	})
}

func (e *Engine) whileRunning(ref string, act func(*storedContainer)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	ctr, err := e.index.find(ref)
	if err != nil {
		return err
	}
	if !ctr.running() {
		return e.dialect.notRunning(ctr)
	}
	act(ctr)
	return nil
}

// DropEvents sets whether new events vanish, from streams and from the history
// alike. Streams stay open and give no sign of it.
func (e *Engine) DropEvents(drop bool) {
	e.mu.do(func() { e.events.dropping = drop })
}

// InventField adds a field to every container in inspect and in lists, as an
// engine newer than its client would.
func (e *Engine) InventField(name string, value json.RawMessage) {
	e.mu.do(func() { e.containers.invented = object{name: value}.with(e.containers.invented) })
}

// Restart is a restart of the daemon: open calls are cut, the event history is
// lost, and containers stop with no event to say so. Those whose policy is
// unless-stopped start again, and so does every one with always that has ever run.
func (e *Engine) Restart() {
	e.mu.Lock()
	defer e.mu.Unlock()
	wereRunning := slices.DeleteFunc(e.index.newestFirst(), func(ctr *storedContainer) bool { return !ctr.running() })
	e.halt()
	for _, ctr := range wereRunning {
		e.runner.autoRemove(ctr)
	}
	e.events.history = nil
	e.boot, e.shutDown = context.WithCancel(context.Background())
	for _, ctr := range e.index.newestFirst() {
		policy := ctr.host.RestartPolicy
		if policy.IsAlways() && !ctr.started.IsZero() || policy.IsUnlessStopped() && slices.Contains(wereRunning, ctr) {
			_ = e.runner.run(ctr) // a failure shows in the container's state
		}
	}
}

// Containers returns what the engine holds, newest first.
func (e *Engine) Containers() []Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	var list []Container
	for _, ctr := range e.index.newestFirst() {
		list = append(list, Container{
			ID: ctr.id, Name: ctr.name, Image: ctr.config.Image,
			Labels: maps.Clone(ctr.config.Labels), Memory: ctr.host.Memory, State: ctr.state,
		})
	}
	return list
}

// Images returns the ID of the image under each tag.
func (e *Engine) Images() map[string]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := map[string]string{}
	for tag, img := range e.images.byTag {
		ids[tag] = img.id
	}
	return ids
}

// Volumes returns the names of the engine's volumes, in order.
func (e *Engine) Volumes() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.volumes.byName))
}

// Networks returns the names of the engine's networks, in order.
func (e *Engine) Networks() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	var names []string
	for _, n := range e.networks.sorted() {
		names = append(names, n.Name)
	}
	return names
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
