package gateway

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// startTimeout is how long a port is kept free for a new container on this machine's engine. The start may come
// through another manager, and this gateway is then not told.
const startTimeout = 30 * time.Second

// serviceOf returns a key that replicas of one service have in common. Only replicas may share a port.
func serviceOf(c *view.Container) string {
	switch labels := c.Labels; {
	case labels[label.Group] != "":
		return "group " + labels[label.Group]
	case labels[label.ComposeService] != "":
		return "service " + labels[label.ComposeProject] + "/" + labels[label.ComposeService]
	}
	// Containers with different data are not replicas, even if they run the same program.
	mounts := slices.Concat(c.Volumes, c.Binds)
	for i, mount := range mounts {
		if engine.IsID(mount) { // Anonymous volumes are replaced when a container is rescheduled.
			mounts[i] = cmp.Or(c.Labels[label.SwarmID], mount)
		}
	}
	slices.Sort(mounts)
	// A command may hold a secret, and the result is written to a file.
	program := fmt.Appendf(nil, "%q %q %q", c.Image, c.Listed("Command").Str, mounts)
	return fmt.Sprintf("program %x", sha256.Sum256(program))
}

// ownership says which service owns a port of this machine. Gateway.mu guards it.
type ownership struct {
	publishers []*publisher // the containers that publish the port, running or not
	// service has owned the port since that time. It is empty until some container has run.
	service string
	since   time.Time
}

// elect decides which service owns the port after a container has changed. Either state may be nil. The service
// that starts first owns it. One that stops keeps it until its containers are removed or another service is
// started, so that a restart does not lose the port.
func (o *ownership) elect(was, is *publisher) {
	if is.isRunning() && !was.isRunning() && is.service != o.service && slices.Contains(o.publishers, is) {
		// A container that is already running when it is first seen, as after a manager's start, may be the older one.
		started := is.container.State.StartedAt
		if was != nil && o.holder() == nil || was == nil && started.Before(o.since) {
			o.service, o.since = is.service, started
		}
	}
	if o.holder() != nil {
		return
	}
	running := slices.DeleteFunc(slices.Clone(o.publishers), func(p *publisher) bool { return !p.isRunning() })
	if len(running) == 0 {
		return
	}
	next := slices.MinFunc(running, func(a, b *publisher) int {
		return a.container.State.StartedAt.Compare(b.container.State.StartedAt)
	})
	started := next.container.State.StartedAt
	if !slices.ContainsFunc(o.publishers, func(p *publisher) bool {
		later := p.container.State.FinishedAt.After(started) || p.container.Made().After(started)
		return later && p.service == o.service
	}) {
		o.service, o.since = next.service, started
	}
}

func (p *publisher) isRunning() bool { return p != nil && p.container.State.Running() }

// holder returns a running container of the service that has the port, or nil.
func (o *ownership) holder() *publisher {
	if o == nil {
		return nil
	}
	for _, p := range o.publishers {
		if p.service == o.service && p.isRunning() {
			return p
		}
	}
	return nil
}

// contendedOwner returns the service that owns the port, but only if a container of another service is running and
// publishes it too.
func (o *ownership) contendedOwner() string {
	isRival := func(p *publisher) bool { return p.service != o.service && p.isRunning() }
	if o != nil && slices.ContainsFunc(o.publishers, isRival) {
		return o.service
	}
	return ""
}

// isLeftToOwnEngine reports whether this machine's engine has the port open, or is about to open it for the
// service that owns it.
func (o *ownership) isLeftToOwnEngine() bool {
	return slices.ContainsFunc(o.publishers, func(p *publisher) bool {
		switch state := p.container.State; {
		case !p.isOwn:
			return false
		case state.Running():
			return true
		case state.Ended(): // An engine that comes back restarts containers before it answers.
			return p.service == o.service && !p.container.Engine.Healthy()
		}
		return p.service == o.service && time.Since(p.container.Made()) < startTimeout
	})
}
