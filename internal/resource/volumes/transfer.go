package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/volumes/carrier"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// cleanupTimeout limits how long a client waits for the cleanup. FinishMoves completes it if need be.
const cleanupTimeout = 30 * time.Second

// transfer is a move that a client is waiting for.
type transfer struct {
	*move
	original *view.Resource
	copying  *sync.Map // keeps new containers from the volume while it has its name
	// outcomeUnknown is set if a failed call may still take effect. An immediate cleanup could overtake that call.
	outcomeUnknown bool
}

func (t *transfer) run(ctx context.Context, progress Progress) error {
	progress.say("Moving volume %s from %s to %s. "+
		"Sockets, ACLs and extended attributes other than file capabilities are not carried",
		t.name, t.source.Engine.Name(), t.target.Engine.Name())
	digest, err := t.copy(ctx, progress)
	if err == nil {
		err = t.commit(ctx, digest)
	} else {
		err = fmt.Errorf("volume %s stays on %s: %w", t.name, t.source.Engine.Name(), err)
	}
	t.copying.Delete(t.name)
	if t.outcomeUnknown {
		return err
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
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

// copy copies the volume, verifies that both nodes have the same files, and returns their digest.
func (t *transfer) copy(ctx context.Context, progress Progress) (digest string, err error) {
	// The copy stops if the term ends, or either node becomes unhealthy.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.term, func() { cancel(raftlog.ErrNotPrimary) })()
	ctx, releaseSource := t.source.Engine.WhileHealthy(ctx)
	defer releaseSource()
	ctx, releaseTarget := t.target.Engine.WhileHealthy(ctx)
	defer releaseTarget()
	defer func() {
		if err != nil { // An interrupted stream does not say why it ended.
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()

	if err := t.prepare(ctx); err != nil {
		t.outcomeUnknown = engine.OutcomeUnknown(err) && !errors.Is(err, errStaleView)
		return "", err
	}
	size, err := progress.measure("Copying", 0, func(meter io.Writer) error {
		return carrier.Copy(ctx, t.source, t.target, meter)
	})
	if err != nil {
		return "", err
	}
	// The original is read again, so this also detects writes to it during the copy.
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
	return digest, t.target.Engine.Mirror.RefreshResources(ctx, engine.Volume)
}

// errStaleView marks a failure because a volume was created or removed directly on an engine.
var errStaleView = errors.New("the view was behind the engine")

// prepare makes the empty copy and both carriers.
func (t *transfer) prepare(ctx context.Context) error {
	if err := t.source.Create(ctx, t.name, t.mark()); err != nil {
		return err
	}
	if found, err := t.look(ctx, t.source.Engine); err != nil {
		return err
	} else if found != foreign {
		return fault.Also(fault.NotFound("it has just been removed from there"), errStaleView)
	}

	summary := gjson.Parse(t.original.Summary)
	labels, options := engine.StringMap(summary.Get("Labels")), engine.StringMap(summary.Get("Options"))
	request := volume.CreateOptions{Name: t.name, Labels: labels, DriverOpts: options}
	maps.Copy(request.Labels, t.mark())
	answer, err := t.homes.Quietly(ctx, t.target.Engine, events.ActionCreate, t.name, createCall(rawjson.Encode(request)))
	if err != nil {
		return fmt.Errorf("create it on %s: %w", t.target.Engine.Name(), err)
	}
	// If the engine already has a volume of that name, it answers with that one.
	if engine.StringMap(gjson.GetBytes(answer, "Labels"))[label.Move] != t.ID {
		return fault.Also(errTaken(t.name, t.target.Engine), errStaleView)
	}
	return t.target.Create(ctx, t.name, t.mark())
}

// commit makes the name mean the copy.
func (t *transfer) commit(ctx context.Context, digest string) error {
	unlock, err := t.homes.Lock(ctx, t.name)
	if err != nil {
		return err
	}
	defer unlock()
	err = t.store.Raft.Verify(ctx, t.term)
	if err == nil {
		err = t.homes.CommitMove(context.WithoutCancel(ctx), t.name, digest)
	}
	if err != nil {
		t.outcomeUnknown = true
		return fmt.Errorf("volume %s is whole on one of the two nodes, "+
			"and `docker volume ls --filter node=%s` says whether it has moved: %w",
			t.name, t.target.Engine.Name(), err)
	}
	t.Digest, t.justVerified = digest, true
	return nil
}

const meterInterval = 200 * time.Millisecond

// Progress receives the messages of a move, on the goroutine that called Move.
type Progress func(jsonmessage.JSONMessage)

func (p Progress) say(format string, args ...any) {
	p(jsonmessage.JSONMessage{Status: fmt.Sprintf(format, args...)})
}

// measure runs a step, and shows on one line how many bytes the step has written to its meter. A total of 0 means
// unknown.
func (p Progress) measure(step string, total int64, run func(meter io.Writer) error) (int64, error) {
	p(jsonmessage.JSONMessage{ID: step, Status: "Started"})
	var passed meter
	done := make(chan error, 1)
	go func() { done <- run(&passed) }()
	for tick := time.Tick(meterInterval); ; {
		select {
		case <-tick:
			p(jsonmessage.JSONMessage{ID: step, Progress: &jsonmessage.JSONProgress{Current: passed.Load(), Total: total}})
		case err := <-done:
			if err == nil {
				p(jsonmessage.JSONMessage{ID: step, Status: "Done, " + human.Bytes(passed.Load())})
			}
			return passed.Load(), err
		}
	}
}

// meter counts the bytes that are written to it.
type meter struct{ atomic.Int64 }

func (m *meter) Write(p []byte) (int, error) {
	m.Add(int64(len(p)))
	return len(p), nil
}
