package volumes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Move takes an unused local volume to another node.
//
// One write to the store commits the move, after the copy has been verified. Before that write the name means the
// original, and after it the copy. The other of the two is hidden until this call or FinishMoves removes it.
func (s *Service) Move(ctx context.Context, ref, node string, progress Progress) error {
	term := s.Store.Raft.Term()
	if term == nil {
		return raftlog.ErrNotPrimary
	}
	target := s.Engines.Named(node)
	if target == nil {
		return fault.NotFound("no such node: %q: see docker node ls", node)
	}
	_, name := s.Homes.Split(ref)
	if _, taken := s.busy.LoadOrStore(name, true); taken {
		return fault.Conflict("another move of volume %s is under way, or being cleared up: wait for it to end", name)
	}
	defer s.busy.Delete(name)

	m, err := s.beginMove(ctx, term, ref, target, progress)
	if m == nil {
		return err
	}
	return m.run(ctx, progress)
}

// beginMove records a move, and keeps new containers from using its volume. It returns nil if there is nothing to
// copy.
func (s *Service) beginMove(
	ctx, term context.Context, ref string, target *view.Engine, progress Progress,
) (*transfer, error) {
	_, name := s.Homes.Split(ref)
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	copies, err := s.find(ref)
	if err != nil {
		return nil, err
	}
	source := copies[0]
	if source.Local && source.Engine == target {
		progress.say("Volume %s is on %s already", name, target.Name())
		return nil, nil
	}
	if err := s.checkMove(ctx, source, target); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	if source.Engine == nil {
		if _, err := s.createOn(ctx, target, name, ""); err != nil {
			return nil, err
		}
		progress.say("Made volume %s on %s: no container had used it yet", name, target.Name())
		return nil, nil
	}

	record := store.Move{ID: engine.RandomID()[:moveIDLength], From: source.Engine.ID, To: target.ID}
	if err := s.Homes.BeginMove(ctx, name, record); err != nil {
		return nil, err
	}
	// No create can slip through: one that has passed provide holds a pin, and the others wait for the lock.
	s.copying.Store(name, true)
	return &transfer{move: s.moveOf(term, name, record), original: source, copying: &s.copying}, nil
}

// checkMove says why a volume cannot go to target, or returns nil.
func (s *Service) checkMove(ctx context.Context, v *view.Resource, target *view.Engine) error {
	device := summaryOf(v, v.Name).Get("Options").Get("device").Str
	switch status := target.Status(); {
	case v.Driver != localDriver:
		return fault.Invalid("volume %s has the driver %s, which keeps its data in its own way: "+
			"only local volumes move, so use that driver's tools", v.Name, v.Driver)
	case device != "" && v.Engine != nil:
		return fault.Invalid("volume %s only mounts %s, so its data is not the engine's to move: "+
			"make one with the same options, with `docker volume create %s/NAME`",
			v.Name, device, status.Name)
	case status.State != view.Healthy:
		return fault.Unavailable("node %s is not healthy: wait for it, or choose another from docker node ls", status.Name)
	case status.Cordoned:
		return fault.Conflict("node %s is paused or drained: choose another, "+
			"or run `docker node update --availability active %[1]s`", status.Name)
	case homes.On(s.Homes.Copies(v.Name), target) != nil:
		return errTaken(v.Name, target)
	case s.Homes.Home(v.Name).Move != nil:
		return s.errUnfinished(v.Name)
	case s.awaited(v):
		return fault.Conflict("a container that uses volume %s is being created: remove it, and try again", v.Name)
	case v.Engine == nil:
		return nil
	}
	return checkUnused(ctx, v.Engine, v.Name, "")
}

// awaited reports whether a create in progress is about to use a volume.
func (s *Service) awaited(v *view.Resource) bool {
	return len(s.Pins.Pinned(subject(v.Name))) > 0 || len(s.Pins.Pinned(sharedSubject(v.Name, v.Driver))) > 0
}

// checkUnused returns a conflict if any container on e mounts a volume, except the container named by besides. It
// lists the engine's containers again, because the view may lag, and leaves out replaced containers.
func checkUnused(ctx context.Context, e *view.Engine, name, besides string) error {
	if err := e.Mirror.Relist(ctx); err != nil {
		return err
	}
	var users []string
	for _, c := range e.Mirror.Containers() {
		if c.Name != besides && slices.Contains(c.Volumes, name) {
			users = append(users, c.Name)
		}
	}
	if len(users) == 0 {
		return nil
	}
	slices.Sort(users)
	return fault.Conflict("volume %s is in use on %s by %s: "+
		"remove each with docker rm first, since a stopped container counts too", name, e.Name(), strings.Join(users, ", "))
}

// checkNotMoving returns a conflict while a volume is being copied. The caller holds its lock.
func (s *Service) checkNotMoving(name string) error {
	if _, copying := s.copying.Load(name); copying {
		return fault.Conflict("volume %s is being moved to another node: try again when that has ended", name)
	}
	return nil
}

func errTaken(name string, e *view.Engine) error {
	return fault.Conflict("node %s has a volume %s already: "+
		"remove it with `docker volume rm %[1]s/%[2]s`, or choose another node", e.Name(), name)
}

// errUnfinished returns the error for an operation that must wait until an interrupted move has been cleaned up.
func (s *Service) errUnfinished(name string) error {
	wayOut := "try again in a moment"
	if record := s.Homes.Home(name).Move; record != nil {
		for _, id := range []string{record.From, record.To} {
			if e := s.Engines.ByID(id); e != nil && !e.Healthy() {
				wayOut = fmt.Sprintf("wait for node %s or, if it is gone for good, run `docker node rm %[1]s`", e.Name())
			}
		}
	}
	return fault.Conflict("the last move of volume %s has not been cleared up yet: %s", name, wayOut)
}
