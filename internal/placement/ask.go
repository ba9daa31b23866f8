package placement

import (
	"context"
	"fmt"

	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// This file has the moves that users ask for.

// Progress receives the messages of a move, one at a time. It may be nil.
type Progress func(jsonmessage.JSONMessage)

func (p Progress) say(format string, args ...any) {
	if p != nil {
		p(jsonmessage.JSONMessage{Status: fmt.Sprintf(format, args...)})
	}
}

// begin announces a move, and returns the function that shows on one line how far it has come.
func (p Progress) begin(b *move.Bundle, to *view.Engine) func(copied int64) {
	p.say("Moving %s from %s to %s (%s)", b, b.From.Name(), to.Name(), human.Bytes(b.Bytes()))
	if p == nil {
		return nil
	}
	return func(copied int64) {
		bar := &jsonmessage.JSONProgress{Current: min(copied, b.Bytes()), Total: b.Bytes()}
		p(jsonmessage.JSONMessage{ID: "Copying", Progress: bar})
	}
}

// MoveVolume takes a volume to a node, with the containers that have it.
func (p *Placer) MoveVolume(ctx context.Context, ref, nodeName string, progress Progress) error {
	return p.moveAsked(ctx, nodeName, progress, func(wish *Wish) (*view.Engine, string, error) {
		v, err := p.config.Volumes.ToMove(ctx, ref, wish.target)
		if err != nil {
			return nil, "", err
		}
		if v == nil {
			progress.say("Made volume %s on %s: no container had used it yet", ref, wish.target.Name())
			return nil, "", nil
		}
		wish.from, wish.Volumes = v.Engine, []string{v.Name}
		return v.Engine, "Volume " + v.Name, nil
	})
}

// MoveContainer takes a container that is not running to a node, with all that is tied to it.
func (p *Placer) MoveContainer(ctx context.Context, ref, nodeName string, progress Progress) error {
	return p.moveAsked(ctx, nodeName, progress, func(wish *Wish) (*view.Engine, string, error) {
		c, err := p.config.Containers.Reachable(ref)
		if err != nil {
			return nil, "", err
		}
		wish.Containers = []*view.Container{c}
		return c.Engine, "Container " + c.Name, nil
	})
}

// moveAsked has find add a thing to the wish. It returns that thing's node and what to call it, or no node if there is
// nothing left to do.
func (p *Placer) moveAsked(
	ctx context.Context, nodeName string, progress Progress, find func(*Wish) (*view.Engine, string, error),
) error {
	if p.config.Leadership.Term() == nil {
		return raftlog.ErrNotPrimary
	}
	wish := Wish{target: p.config.Engines.Named(nodeName), progress: progress}
	switch target := wish.target; {
	case target == nil:
		return fault.NotFound("no such node: %q: see docker node ls", nodeName)
	case !target.Healthy():
		return fault.Unavailable("node %s is not healthy: wait for it, or choose another from docker node ls", target.Name())
	case target.Status().Cordoned:
		return fault.Conflict("node %s is paused or drained: choose another, "+
			"or run `docker node update --availability active %[1]s`", target.Name())
	}
	from, subject, err := find(&wish)
	if from == wish.target {
		progress.say("%s is on %s already", subject, from.Name())
	}
	if err != nil || from == nil || from == wish.target {
		return err
	}
	errand := p.NewErrand()
	defer errand.End()
	return errand.Relocate(ctx, wish)
}
