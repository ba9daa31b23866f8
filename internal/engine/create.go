package engine

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"
)

// A Creation is a container that is being made, and will be read by its maker. Until it
// is done, the container's event causes no second read.
type Creation struct {
	engine *Engine
	// read began before the container was there, so that any other reading of it counts for more.
	read *read
	done sync.Once
	// listed is what Peek has seen, which spares Read a call.
	listed map[string]gjson.Result
}

// ExpectCreate says that a container of this name is about to be made.
func (e *Engine) ExpectCreate(name string) *Creation {
	e.mu.Lock()
	defer e.mu.Unlock()
	read := e.reads.begin(nil)
	read.creates = name
	return &Creation{engine: e, read: read}
}

// Done ends the wait for the container's maker. It may be called again.
func (c *Creation) Done() { c.finish(nil) }

func (c *Creation) finish(found map[string]*Container) {
	c.done.Do(func() { c.engine.finishRead(c.read, found) })
}

// Peek returns the container's ID, engine and image, without showing it in the mirror. It
// returns nil if the container has gone.
func (c *Creation) Peek(ctx context.Context, id string) (made *Container, err error) {
	if c.listed == nil {
		c.listed, err = c.engine.list(ctx, []string{id})
	}
	if summary, found := c.listed[id]; found {
		made = &Container{Engine: c.engine, ID: id, ImageID: summary.Get("ImageID").Str}
	}
	return made, err
}

// Read is Refresh for the container, which has been made as config and host say.
// It saves the inspect, which would only repeat them.
func (c *Creation) Read(ctx context.Context, id string, config *container.Config, host *container.HostConfig) error {
	e, made := c.engine, time.Now()
	mayHaveGPUs := len(host.DeviceRequests)+len(host.Devices) > 0 || gpuVariable(cmp.Or(host.Runtime, e.Status().Features.DefaultRuntime)) != ""
	if host.NetworkMode.IsHost() || mayHaveGPUs { // the request does not say which ports or devices it got
		return e.Refresh(ctx, id)
	}
	if _, err := c.Peek(ctx, id); err != nil {
		return err
	}
	if summary := c.listed[id]; summary.Get("State").Str == container.StateCreated {
		// The list has the time in whole seconds only, and ps is ordered by it.
		second := time.Unix(summary.Get("Created").Int(), 0)
		fraction := min(max(made.Sub(e.Status().ourTime(second)), 0), time.Second-1)
		c.finish(map[string]*Container{id: e.newContainer(summary, asRequested(config, host, second.Add(fraction)), c.read.began)})
		if shown := e.Container(id); shown != nil && shown.Inspected() {
			return nil
		}
	}
	return e.Refresh(ctx, id) // somebody has been quick to start or remove it
}

func asRequested(config *container.Config, host *container.HostConfig, created time.Time) *details {
	d := &details{Created: created}
	d.State.Status, d.Config.Image = container.StateCreated, config.Image
	d.HostConfig.Limits, d.HostConfig.PortBindings = LimitsOf(host), host.PortBindings
	d.HostConfig.LogConfig.Type = host.LogConfig.Type
	return d
}
