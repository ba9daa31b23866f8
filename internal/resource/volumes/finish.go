package volumes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/volumes/carrier"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const (
	moveIDLength = 12
	// finishInterval is also how long the last calls of an interrupted move have to land.
	finishInterval = time.Second
	// retryRounds is how often a move is tried again while its nodes stay as they are.
	retryRounds = 10
)

var (
	errAway = errors.New("a node is away")
	// errKept marks a move that ends with a volume which it was to remove.
	errKept = errors.New("kept")
)

// move is a recorded move, as one term of the primary works on it.
type move struct {
	*Service
	store.Move
	name string
	term context.Context
	// A carrier has no engine if its node is not on the roster.
	source, target carrier.Carrier
	// justVerified spares the source another reading before it is dropped.
	justVerified bool
}

func (s *Service) moveOf(term context.Context, name string, record store.Move) *move {
	return &move{
		Service: s, Move: record, name: name, term: term,
		source: carrier.Carrier{Engine: s.Engines.ByID(record.From), Name: "shoal-move-" + record.ID + "-source"},
		target: carrier.Carrier{Engine: s.Engines.ByID(record.To), Name: "shoal-move-" + record.ID + "-target"},
	}
}

// FinishMoves clears up after interrupted moves and trials, for as long as ctx and the term
// last. It sets no deadline, since it may have to read a large volume.
func (s *Service) FinishMoves(ctx, term context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	// A move is left alone until it has looked the same for a whole round: an engine
	// that has just come back may still be working on its calls.
	type sighting struct {
		store.Move
		sourceWell, targetWell bool
	}
	warning := &rate.Sometimes{Interval: time.Minute}
	var rounds map[sighting]int
	for tick := time.Tick(finishInterval); ; {
		now := map[sighting]int{}
		for _, home := range s.Store.Homes(string(engine.Volume)) {
			if home.Move == nil || s.tended.has(home.Name) {
				continue
			}
			m := s.moveOf(term, home.Name, *home.Move)
			seen := sighting{m.Move, isWell(m.source), isWell(m.target)}
			if now[seen] = rounds[seen] + 1; rounds[seen]%retryRounds == 1 {
				tasks.Go(func() { m.resume(ctx, warning) })
			}
		}
		rounds = now
		for _, e := range s.Homes.Labelled(label.Trial, "") {
			tasks.Go(func() { s.sweepTrials(ctx, e) })
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func isWell(c carrier.Carrier) bool { return c.Engine != nil && c.Engine.Healthy() }

func (m *move) resume(ctx context.Context, warning *rate.Sometimes) {
	release, ok := m.tended.claim(m.name)
	if !ok {
		return
	}
	defer release()
	if err := m.finish(ctx); err != nil && !errors.Is(err, errAway) && !errors.Is(err, errKept) && ctx.Err() == nil {
		warning.Do(func() { m.Log.WithError(err).Warnf("Cannot clear up after the move of volume %s", m.name) })
	}
}

// finish removes the carriers and the volume that the name does not mean, and then the
// record. After any error but errKept it is to be tried again.
func (m *move) finish(ctx context.Context) error {
	// A deposed primary might take the committed copy for a partial one.
	if err := m.Store.Verify(ctx, m.term); err != nil {
		return err
	}
	if record := m.Homes.Home(m.name).Move; record == nil || *record != m.Move {
		return nil
	}
	// A node that is away must not keep a carrier on the other.
	if err := errors.Join(m.unload(ctx, m.From, m.source), m.unload(ctx, m.To, m.target)); err != nil {
		return err
	}
	var outcome error
	if m.Committed() {
		outcome = m.dropSource(ctx)
	} else {
		outcome = m.undo(ctx)
	}
	if errors.Is(outcome, errKept) {
		m.Log.Warn(outcome)
	} else if outcome != nil {
		return outcome
	}

	for _, c := range []carrier.Carrier{m.source, m.target} {
		if c.Engine != nil {
			if err := c.Engine.RefreshResources(ctx, engine.Volume); err != nil {
				return err
			}
		}
	}
	unlock, err := m.Homes.Lock(ctx, m.name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := m.Homes.EndMove(ctx, m.name); err != nil {
		return err
	}
	return outcome
}

// unload removes a carrier, unless its node has left the cluster.
func (m *move) unload(ctx context.Context, nodeID string, c carrier.Carrier) error {
	if isWell(c) {
		return c.Remove(ctx)
	}
	if _, belongs := m.Store.Node(nodeID); belongs || c.Engine != nil {
		return errAway
	}
	return nil
}

// undo removes the copy, unless that may be the only one, or the newer.
func (m *move) undo(ctx context.Context) error {
	source, err := m.look(ctx, m.source.Engine)
	if err != nil {
		return err
	}
	switch target, err := m.look(ctx, m.target.Engine); {
	case err != nil:
		return err
	case target != own:
	case source == absent:
		return m.keep(m.target.Engine, "the original is gone")
	case m.Doubted:
		return m.keep(m.target.Engine, "the store was restored or recovered, and the move may have been completed")
	default:
		if err := m.drop(ctx, m.target.Engine); err != nil {
			return err
		}
	}
	if source == own { // a carrier made it anew
		return m.drop(ctx, m.source.Engine)
	}
	return nil
}

// dropSource removes the source if the copy is still there, and the source holds
// nothing but what was copied.
func (m *move) dropSource(ctx context.Context) error {
	e := m.source.Engine
	switch found, err := m.look(ctx, e); {
	case err != nil || found == absent:
		return err
	case found == own:
		return m.drop(ctx, e)
	}
	if found, err := m.look(ctx, m.target.Engine); err != nil {
		return err
	} else if found != own {
		return m.keep(e, "its copy is gone")
	}
	if !m.justVerified {
		if digest, err := m.readSource(ctx); err != nil {
			return err
		} else if digest != m.Digest {
			return m.keep(e, "it has changed since it was copied")
		}
	}
	return m.drop(ctx, e)
}

func (m *move) readSource(ctx context.Context) (string, error) {
	ctx, cancel := m.source.Engine.WhileHealthy(ctx)
	defer cancel()
	if err := m.source.Create(ctx, m.name, m.mark()); err != nil {
		return "", err
	}
	digest, err := m.source.Digest(ctx)
	if err != nil {
		return "", err
	}
	return digest, m.source.Remove(ctx)
}

// drop removes the volume on e. The engine itself refuses if a container has it.
func (m *move) drop(ctx context.Context, e *engine.Engine) error {
	if err := m.Store.Verify(ctx, m.term); err != nil {
		return err
	}
	_, err := m.Homes.Quietly(ctx, e, events.ActionDestroy, m.name, engine.Call{Method: http.MethodDelete, Path: "/volumes/" + m.name})
	if errdefs.IsConflict(err) {
		return m.keep(e, "a container has begun to use it")
	}
	return err
}

func (m *move) keep(e *engine.Engine, reason string) error {
	what := "unverified copy"
	if m.Committed() {
		what = "original"
	}
	return fault.Also(fmt.Errorf("the %s of volume %s is kept on %s, because %s: look at it, and remove it with `docker volume rm %[3]s/%[2]s` if it is not wanted",
		what, m.name, e.Name(), reason), errKept)
}

// mark is the label that proves a volume to be this move's own.
func (m *move) mark() map[string]string { return map[string]string{label.Move: m.ID} }

// finding is what an engine has under the volume's name.
type finding int

const (
	absent  finding = iota
	own             // made by this move
	foreign         // made by anything else
)

// look asks e, which is nil for a node that has left the cluster.
func (m *move) look(ctx context.Context, e *engine.Engine) (finding, error) {
	if e == nil {
		return absent, nil
	}
	switch v, err := engine.Decode[volume.Volume](ctx, e, engine.Call{Path: "/volumes/" + m.name}); {
	case errdefs.IsNotFound(err):
		return absent, nil
	case err != nil:
		return absent, err
	case v.Labels[label.Move] == m.ID:
		return own, nil
	}
	return foreign, nil
}
