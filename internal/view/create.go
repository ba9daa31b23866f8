package view

import (
	"context"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// A Creation is a container that the manager is creating, and will read into the mirror itself. Until the Creation is
// done, the container's create event waits for it and causes no second read.
type Creation struct {
	mirror *Mirror
	// read began before the container existed, so any other read of the container wins over it.
	read *read
	done sync.Once
	// listed is the answer that Peek got. Read reuses it.
	listed map[string]gjson.Result
}

// ExpectCreate says that a container of this name is about to be created. The caller must call Done on the result.
func (m *Mirror) ExpectCreate(name string) *Creation {
	return &Creation{mirror: m, read: m.beginRead(nil, name)}
}

// Done releases the events that wait for the creation. It may be called more than once.
func (c *Creation) Done() { c.finish(nil) }

func (c *Creation) finish(found map[string]*Container) {
	c.done.Do(func() { c.mirror.finishRead(c.read, found) })
}

// Peek returns the container's ID, engine and image, without adding it to the mirror. It returns nil if the container
// is gone.
func (c *Creation) Peek(ctx context.Context, id string) (made *Container, err error) {
	if c.listed == nil {
		c.listed, err = c.mirror.list(ctx, []string{id})
	}
	if summary, found := c.listed[id]; found {
		made = &Container{Engine: c.mirror.node, ID: id, ImageID: summary.Get("ImageID").Str}
	}
	return made, err
}

// Read is [Mirror.Refresh] for the container, which was created from config and host. Where it can, it skips the
// inspect, which would only repeat them.
func (c *Creation) Read(ctx context.Context, id string, config *container.Config, host *container.HostConfig) error {
	m, made := c.mirror, time.Now()
	details, complete := engine.RequestedDetails(config, host, m.status.Load().Features)
	if !complete {
		return m.Refresh(ctx, id)
	}
	if _, err := c.Peek(ctx, id); err != nil {
		return err
	}
	if summary := c.listed[id]; summary.Get("State").Str == container.StateCreated {
		// The list has the time in whole seconds, which is too coarse to order ps by. Our clock gives the fraction.
		second := time.Unix(summary.Get("Created").Int(), 0)
		details.Created = second.Add(min(max(made.Sub(m.status.Load().ourTime(second)), 0), time.Second-1))
		c.finish(map[string]*Container{id: m.newContainer(summary, &details, c.read.began)})
		if shown := m.Container(id); shown != nil && shown.Inspected() {
			return nil
		}
	}
	return m.Refresh(ctx, id) // somebody has already started or removed it
}
