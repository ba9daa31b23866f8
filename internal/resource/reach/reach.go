// Package reach says what a container may do to the cluster through its Docker socket.
//
// Programs that bind the socket were written for one host, and tidy up as if it were theirs alone. So their reach is
// their own node, and elsewhere only what is younger than they are. Only their own node's host is open to them.
package reach

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// A Reach is that of one confined container. The nil Reach has everything.
type Reach access.Container

// Of returns the reach of a caller.
func Of(caller access.Caller) *Reach {
	if c := caller.Container; c != nil && c.Confined {
		return (*Reach)(c)
	}
	return nil
}

type key struct{}

// Into returns a context that carries the reach to the moves that a request causes, which come from many places.
func (r *Reach) Into(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, r) }

// From returns what Into was given, or nil.
func From(ctx context.Context) *Reach {
	r, _ := ctx.Value(key{}).(*Reach)
	return r
}

// A Thing is a container, an image, a volume or a network.
type Thing struct {
	// Kind and Name are what messages call it. Ref means it and nothing else.
	Kind, Name, Ref string
	Labels          map[string]string
	// Created is by this manager's clock, and zero if it is not known.
	Created time.Time
	// Arrived is when it came to its node, if it has moved and has data.
	Arrived time.Time
	// On has its nodes. It is empty if the thing belongs to the cluster as a whole.
	On []*view.Engine
}

// Container describes a container.
func Container(c *view.Container) Thing {
	return Thing{"container", c.Name, c.PublicID(), c.Labels, c.Created, c.Copied, []*view.Engine{c.Engine}}
}

// IsHome reports whether e's host is open to the caller.
func (r *Reach) IsHome(e *view.Engine) bool { return r == nil || e.ID == r.Node }

// Has reports whether the caller may stop, change or remove a thing. What has come to its node later does not count as
// being there, since the caller's own containers draw things there.
func (r *Reach) Has(t Thing) bool {
	atHome := len(t.On) > 0 && !slices.ContainsFunc(t.On, func(e *view.Engine) bool { return !r.IsHome(e) })
	return r == nil || atHome && !t.Arrived.After(r.Since) || t.Created.After(r.Since)
}

// Check is Has with a refusal.
func (r *Reach) Check(t Thing) error {
	if r.Has(t) {
		return nil
	}
	return r.Refuse("cannot change %s %s, which is older, and belongs to other nodes", t.Kind, t.Name)
}

// CheckChange is Check for a container.
func (r *Reach) CheckChange(c *view.Container) error { return r.Check(Container(c)) }

// CheckLender refuses a container through which the caller could get at another node's host.
func (r *Reach) CheckLender(c *view.Container) error {
	if r.IsHome(c.Engine) || !c.HasHostAccess() {
		return nil
	}
	return r.Refuse("cannot get into container %s, which may have access to the host of node %s", c.Name, c.Engine.Name())
}

// CheckEntry refuses a container in which the caller may not run or write anything.
func (r *Reach) CheckEntry(c *view.Container) error {
	return cmp.Or(r.CheckChange(c), r.CheckLender(c))
}

// Refuse returns the error for something that the caller cannot do.
func (r *Reach) Refuse(format string, args ...any) error {
	return fault.Forbidden("through its Docker socket, container %s %s: %s",
		r.Name, fmt.Sprintf(format, args...), r.WayOut())
}

// WayOut says how to lift the limits.
func (r *Reach) WayOut() string {
	return fmt.Sprintf("to allow that, create %s with the label %s=%s", r.Name, label.Socket, label.FullSocket)
}
