package view

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// This file says who a container is to clients, whichever copy of it an engine has.

// PublicID returns the ID that the container's create returned. Its field ID is the one that its engine knows.
func (c *Container) PublicID() string { return cmp.Or(c.Alias, c.ID) }

// Past returns what the container has taken over from its original, or nil if it has never moved.
func (c *Container) Past() *passport.Past {
	if c.Passport == nil {
		return nil
	}
	return c.Passport.Past
}

// Replaces reports whether the container was made to take the place of another.
func (c *Container) Replaces(original *Container) bool {
	if past := c.Past(); past != nil {
		return past.Original == original.ID && past.From == original.Engine.ID
	}
	return c.Labels[label.Replaces] == original.ID
}

// MovedVolumes returns those of its anonymous volumes that have moved. Its engine will not remove them with it.
func (c *Container) MovedVolumes() []string {
	switch {
	case c.Passport == nil:
		return nil
	case c.Past() != nil:
		return c.Past().Anonymous
	}
	return c.Passport.Inherited
}

// HasStarted reports whether its present engine has ever started it. Its State may tell of a run before a move.
func (c *Container) HasStarted() bool {
	past := c.Past()
	return c.RunStamp != 0 || !c.State.StartedAt.IsZero() && (past == nil || past.Exit == nil)
}

// Made returns when its present engine made it.
func (c *Container) Made() time.Time { return cmp.Or(c.Copied, c.Created) }

// IsCalled reports whether ref is the container's name, or all of its public ID.
func (c *Container) IsCalled(ref string) bool { return ref == c.Name || ref == c.PublicID() }

// HasIDPrefix reports whether one of the container's IDs, or its Swarm ID, begins with prefix.
func (c *Container) HasIDPrefix(prefix string) bool {
	return strings.HasPrefix(c.ID, prefix) || strings.HasPrefix(c.Alias, prefix) ||
		strings.HasPrefix(c.Labels[label.SwarmID], prefix)
}

const supersededMark = "-superseded-"

// SupersededName returns what a container is called once another has taken its place.
func SupersededName(name, id string) string {
	return fmt.Sprintf("%s%s%.12s", name, supersededMark, id)
}

// Superseded reports whether the container is kept only for its logs and files.
func (c *Container) Superseded() bool {
	return strings.Contains(c.Name, supersededMark) && strings.HasSuffix(c.Name, SupersededName("", c.ID))
}

// Publicly puts public IDs in the message of an engine's refusal, and returns it. Any other error stays as it is.
func (m *Mirror) Publicly(err error) error {
	if refusal, refused := errors.AsType[*engine.RefusalError](err); refused {
		refusal.Message = m.IDs.Replace(refusal.Message)
	}
	return err
}

// rememberedBearers bounds a mirror's table of who has each passport. An entry outlasts its container, since another
// with the same label must not take over the ID when the first moves on.
const rememberedBearers = 1 << 14

// identify takes the passport out of a container's labels, and works out its public ID.
func (m *Mirror) identify(c *Container) {
	c.Passport = m.pool.passportKey().Read(c.Labels[label.Passport], m.node.ID)
	delete(c.Labels, label.Passport)
	if past := c.Past(); past != nil {
		// A later container on the same node has the same label if it was made from an inspect, or from a commit.
		if bearer, seen, _ := m.bearers.PeekOrAdd(past.Serial, c.ID); seen && bearer != c.ID {
			c.Passport = nil
		} else {
			c.Alias = past.ID
		}
	}
	if c.Passport == nil { // The label may be its image's, and would decide what a copy of the container is given.
		delete(c.Labels, label.Asked)
	}
	if c.Superseded() { // Its replacement has its ID.
		sum := sha256.Sum256([]byte(supersededMark + c.ID))
		c.Alias = hex.EncodeToString(sum[:])
	}
}

// noteIdentity keeps the table of IDs up to date with a change to the mirror. The caller holds m.mu.
func (m *Mirror) noteIdentity(was, is *Container) {
	if is == nil {
		m.IDs.Forget(was.ID)
	} else {
		m.IDs.Set(is.ID, is.PublicID())
	}
}

// restorePast gives a copy the times and the exit of its original.
func (c *Container) restorePast(status *Status) {
	past := c.Past()
	if past == nil {
		return
	}
	if failed, s := past.FailedStart, &c.State; failed != nil && s.Status == container.StateCreated && s.ExitCode == 0 {
		s.ExitCode, s.BadStart = failed.ExitCode, failed.Bad
	}
	c.Copied, c.Created = c.Created, status.ourTime(past.Created)
	if exit, s := past.Exit, &c.State; exit != nil && s.Status == container.StateCreated {
		s.Status, s.ExitCode = container.StateExited, cmp.Or(s.ExitCode, exit.ExitCode)
		s.StartedAt, s.FinishedAt = status.ourTime(exit.StartedAt), status.ourTime(exit.FinishedAt)
		if exit.Health != nil {
			s.Health = exit.Health.Status
		}
		s.Restarts = false // An engine restarts only what it has started before.
	}
}
