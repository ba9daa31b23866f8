package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/volumes/carrier"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// clearUpPatience is how long a client waits for what FinishMoves can do as well.
const clearUpPatience = 30 * time.Second

// transfer is a move that a client is waiting for.
type transfer struct {
	*move
	original   *engine.Resource
	admitUsers func()
	// inDoubt is set once a write may yet take effect. Clearing up at once could overtake it.
	inDoubt bool
}

func (t *transfer) run(ctx context.Context, progress Progress) error {
	progress.say("Moving volume %s from %s to %s. Sockets, ACLs and extended attributes other than file capabilities are not carried",
		t.name, t.source.Engine.Name(), t.target.Engine.Name())
	digest, err := t.copy(ctx, progress)
	if err == nil {
		err = t.commit(ctx, digest)
	} else {
		err = fmt.Errorf("volume %s stays on %s: %w", t.name, t.source.Engine.Name(), err)
	}
	t.admitUsers()
	if t.inDoubt {
		return err
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clearUpPatience)
	defer cancel()
	unfinished := t.finish(ctx)
	switch {
	case err != nil:
		return err
	case errors.Is(unfinished, errKept):
		return unfinished
	case unfinished != nil:
		progress.say("The manager will clear up later: %v", unfinished)
	}
	progress.say("Moved volume %s to %s", t.name, t.target.Engine.Name())
	return nil
}

// copy returns the digest of the files, once both nodes are shown to have the same.
func (t *transfer) copy(ctx context.Context, progress Progress) (digest string, err error) {
	ctx, cancel := t.whileSound(ctx)
	defer cancel()
	defer func() {
		if err != nil { // a cut stream does not say why
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()

	if err := t.prepare(ctx); err != nil {
		t.inDoubt = engine.OutcomeUnknown(err) && !errors.Is(err, errDisplaced)
		return "", err
	}
	size, err := progress.measure("Copying", 0, func(meter io.Writer) error { return carrier.Copy(ctx, t.source, t.target, meter) })
	if err != nil {
		return "", err
	}
	// The source is read anew, so this also finds what was written to it meanwhile.
	if _, err := progress.measure("Verifying", size, func(meter io.Writer) (err error) {
		digest, err = carrier.Compare(ctx, t.source, t.target, meter)
		return err
	}); err != nil {
		return "", err
	}
	for _, c := range []carrier.Carrier{t.source, t.target} {
		if err := checkUnused(ctx, c.Engine, t.name, c.Name); err != nil {
			return "", err
		}
	}
	return digest, t.target.Engine.RefreshResources(ctx, engine.Volume)
}

// whileSound returns a context that also ends with either node's health, and with the term.
func (t *transfer) whileSound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, depose := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.term, func() { depose(store.ErrNotPrimary) })
	ctx, releaseSource := t.source.Engine.WhileHealthy(ctx)
	ctx, releaseTarget := t.target.Engine.WhileHealthy(ctx)
	return ctx, func() {
		stop()
		releaseTarget()
		releaseSource()
		depose(nil)
	}
}

// errDisplaced marks a volume that was made or removed behind the manager's back.
var errDisplaced = errors.New("the view was behind the engine")

// prepare makes the empty copy and both carriers.
func (t *transfer) prepare(ctx context.Context) error {
	if err := t.source.Create(ctx, t.name, t.mark()); err != nil {
		return err
	}
	if found, err := t.look(ctx, t.source.Engine); err != nil {
		return err
	} else if found != foreign {
		return fault.Also(fault.NotFound("it has just been removed from there"), errDisplaced)
	}

	summary := gjson.Parse(t.original.Summary)
	request := volume.CreateOptions{Name: t.name, Labels: engine.StringMap(summary.Get("Labels")), DriverOpts: engine.StringMap(summary.Get("Options"))}
	maps.Copy(request.Labels, t.mark())
	answer, err := t.Homes.Quietly(ctx, t.target.Engine, events.ActionCreate, t.name, createCall(rawjson.Encode(request)))
	if err != nil {
		return fmt.Errorf("create it on %s: %w", t.target.Engine.Name(), err)
	}
	// An engine answers a create with the volume that it has, if it has one.
	if engine.StringMap(gjson.GetBytes(answer, "Labels"))[label.Move] != t.ID {
		return fault.Also(errTaken(t.name, t.target.Engine), errDisplaced)
	}
	return t.target.Create(ctx, t.name, t.mark())
}

// commit makes the name mean the copy.
func (t *transfer) commit(ctx context.Context, digest string) error {
	unlock, err := t.Homes.Lock(ctx, t.name)
	if err != nil {
		return err
	}
	defer unlock()
	err = t.Store.Verify(ctx, t.term)
	if err == nil {
		err = t.Homes.CommitMove(context.WithoutCancel(ctx), t.name, digest)
	}
	if err != nil {
		t.inDoubt = true
		return fmt.Errorf("volume %s is whole on one of the two nodes, and `docker volume ls --filter node=%s` says whether it has moved: %w",
			t.name, t.target.Engine.Name(), err)
	}
	t.Digest, t.justVerified = digest, true
	return nil
}
