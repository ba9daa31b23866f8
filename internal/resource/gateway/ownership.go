package gateway

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// startPatience is how long a port is left to a new container on this machine's engine. Its
// start may come through another manager, with no word to this gateway.
const startPatience = 30 * time.Second

// serviceOf returns what replicas have in common. Only they may share a port.
func serviceOf(c *engine.Container) string {
	switch labels := c.Labels; {
	case labels[label.Group] != "":
		return "group " + labels[label.Group]
	case labels[label.ComposeService] != "":
		return "service " + labels[label.ComposeProject] + "/" + labels[label.ComposeService]
	}
	// Containers with different data are no replicas, though they run the same program.
	mounts := slices.Concat(c.Volumes, c.Binds)
	for i, mount := range mounts {
		if engine.IsID(mount) { // a rescheduled container gets new anonymous volumes, and is still the same
			mounts[i] = cmp.Or(c.Labels[label.SwarmID], mount)
		}
	}
	slices.Sort(mounts)
	// A command may hold a secret, and the result is written to a file.
	return fmt.Sprintf("program %x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", c.Image, c.Listed("Command").Str, mounts)))
}

// claim says which service has a port of this machine. Gateway.mu guards it.
type claim struct {
	uses []*use // the containers that publish the port, running or not
	// service has had the port since that time. It is empty until one has run.
	service string
	since   time.Time
}

// elect decides who has the port after a container has changed. Either state may be nil.
// The service that starts first has it. One that stops keeps it until its containers are
// removed or another service is started, so that a restart does not lose it.
func (c *claim) elect(was, is *use) {
	if is.isRunning() && !was.isRunning() && is.service != c.service && slices.Contains(c.uses, is) {
		// A container that is first seen running may be the older one, as when a manager starts.
		if started := is.container.State.StartedAt; was != nil && c.holder() == nil || was == nil && started.Before(c.since) {
			c.service, c.since = is.service, started
		}
	}
	if c.holder() != nil {
		return
	}
	running := slices.DeleteFunc(slices.Clone(c.uses), func(u *use) bool { return !u.isRunning() })
	if len(running) == 0 {
		return
	}
	next := slices.MinFunc(running, func(a, b *use) int { return a.container.State.StartedAt.Compare(b.container.State.StartedAt) })
	started := next.container.State.StartedAt
	if !slices.ContainsFunc(c.uses, func(u *use) bool {
		return u.service == c.service && (u.container.State.FinishedAt.After(started) || u.container.Created.After(started))
	}) {
		c.service, c.since = next.service, started
	}
}

func (u *use) isRunning() bool { return u != nil && u.container.State.Running() }

// holder returns a running container of the service that has the port, or nil.
func (c *claim) holder() *use {
	if c == nil {
		return nil
	}
	if i := slices.IndexFunc(c.uses, func(u *use) bool { return u.service == c.service && u.isRunning() }); i >= 0 {
		return c.uses[i]
	}
	return nil
}

// winner returns the service that has the port, if a container of another one runs and wants it.
func (c *claim) winner() string {
	if c != nil && slices.ContainsFunc(c.uses, func(u *use) bool { return u.service != c.service && u.isRunning() }) {
		return c.service
	}
	return ""
}

// isLeftToOwnEngine reports whether this machine's engine has the port open, or is about to
// open it for the service that has it.
func (c *claim) isLeftToOwnEngine() bool {
	return slices.ContainsFunc(c.uses, func(u *use) bool {
		switch state := u.container.State; {
		case !u.isOwn:
			return false
		case state.Running():
			return true
		case state.Ended(): // an engine that comes back restarts containers before it answers
			return u.service == c.service && !u.container.Engine.Healthy()
		}
		return u.service == c.service && time.Since(u.container.Created) < startPatience
	})
}
