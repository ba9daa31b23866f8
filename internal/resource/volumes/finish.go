package volumes

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/volumes/carrier"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	moveIDLength = 12
	// finishInterval is the time between rounds of FinishMoves. It is also how long the last calls of an interrupted
	// move have to take effect.
	finishInterval = time.Second
	// retryRounds is the number of rounds between tries of a move while the health of its nodes is unchanged.
	retryRounds = 10
)

var (
	errAway = errors.New("a node is away")
	// errKept marks a move that has ended without removing a volume that it was meant to remove.
	errKept = errors.New("kept")
)

// move is a recorded move, as the primary works on it during one term.
type move struct {
	store.Move
	homes *homes.Register
	store *store.Store
	log   logrus.FieldLogger
	name  string
	term  context.Context
	// A carrier has no engine if its node is not in the roster.
	source, target carrier.Carrier
	// justVerified means that the source need not be read again before it is removed.
	justVerified bool
}

func (s *Service) moveOf(term context.Context, name string, record store.Move) *move {
	return &move{
		homes: s.Homes, store: s.Store, log: s.Log, Move: record, name: name, term: term,
		source: carrier.Carrier{Engine: s.Engines.ByID(record.From), Name: "shoal-move-" + record.ID + "-source"},
		target: carrier.Carrier{Engine: s.Engines.ByID(record.To), Name: "shoal-move-" + record.ID + "-target"},
	}
}

// FinishMoves cleans up after interrupted moves and trial volumes, until ctx ends. It sets no deadline for that,
// because it may have to read a large volume.
func (s *Service) FinishMoves(ctx, term context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	// A move is left alone until its state has been the same for a whole round, because an engine that has just come
	// back may still be working on the move's calls.
	type state struct {
		store.Move
		sourceHealthy, targetHealthy bool
	}
	warning := &rate.Sometimes{Interval: time.Minute}
	var rounds map[state]int
	for ; ctx.Err() == nil; pace.Pause(ctx, finishInterval) {
		now := map[state]int{}
		for _, home := range s.Store.Homes.All(string(engine.Volume)) {
			if _, busy := s.busy.Load(home.Name); busy || home.Move == nil {
				continue
			}
			m := s.moveOf(term, home.Name, *home.Move)
			seen := state{m.Move, isHealthy(m.source), isHealthy(m.target)}
			if now[seen] = rounds[seen] + 1; rounds[seen]%retryRounds == 1 {
				tasks.Go(func() { s.resume(ctx, m, warning) })
			}
		}
		rounds = now
		for _, e := range s.Homes.Labelled(label.Trial, "") {
			tasks.Go(func() { s.sweepTrials(ctx, e) })
		}
	}
}

func isHealthy(c carrier.Carrier) bool { return c.Engine != nil && c.Engine.Healthy() }

func (s *Service) resume(ctx context.Context, m *move, warning *rate.Sometimes) {
	if _, taken := s.busy.LoadOrStore(m.name, true); taken {
		return
	}
	defer s.busy.Delete(m.name)
	if err := m.finish(ctx); err != nil && !errors.Is(err, errAway) && !errors.Is(err, errKept) && ctx.Err() == nil {
		warning.Do(func() { m.log.WithError(err).Warnf("Cannot clear up after the move of volume %s", m.name) })
	}
}

// finish removes the carriers, then the copy or the original depending on whether the move was committed, and then
// the record. It should be called again after any error but errKept.
func (m *move) finish(ctx context.Context) error {
	// A manager that has lost its term might mistake the committed copy for a partial one.
	if err := m.store.Raft.Verify(ctx, m.term); err != nil {
		return err
	}
	if record := m.homes.Home(m.name).Move; record == nil || *record != m.Move {
		return nil
	}
	// Try both, so that a node that is away does not keep the other node's carrier from being removed.
	if err := errors.Join(m.removeCarrier(ctx, m.From, m.source), m.removeCarrier(ctx, m.To, m.target)); err != nil {
		return err
	}
	dropHidden := m.undo
	if m.Committed() {
		dropHidden = m.dropSource
	}
	outcome := dropHidden(ctx)
	if errors.Is(outcome, errKept) {
		m.log.Warn(outcome)
	} else if outcome != nil {
		return outcome
	}

	for _, c := range []carrier.Carrier{m.source, m.target} {
		if c.Engine != nil {
			if err := c.Engine.Mirror.RefreshResources(ctx, engine.Volume); err != nil {
				return err
			}
		}
	}
	unlock, err := m.homes.Lock(ctx, m.name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := m.homes.EndMove(ctx, m.name); err != nil {
		return err
	}
	return outcome
}

// removeCarrier removes a carrier, unless its node has left the cluster.
func (m *move) removeCarrier(ctx context.Context, nodeID string, c carrier.Carrier) error {
	if isHealthy(c) {
		return c.Remove(ctx)
	}
	if _, belongs := m.store.Nodes.Get(nodeID); belongs || c.Engine != nil {
		return errAway
	}
	return nil
}

// undo removes the copy, unless it may be the only or the newer version of the data.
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
	case m.Unconfirmed:
		return m.keep(m.target.Engine, "the store was restored or recovered, and the move may have been completed")
	default:
		if err := m.drop(ctx, m.target.Engine); err != nil {
			return err
		}
	}
	if source == own { // The original was gone, and creating the carrier made an empty one.
		return m.drop(ctx, m.source.Engine)
	}
	return nil
}

// dropSource removes the original, if the copy still exists and the original has not changed since it was copied.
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

// drop removes the volume on e. The engine refuses if a container uses it.
func (m *move) drop(ctx context.Context, e *view.Engine) error {
	if err := m.store.Raft.Verify(ctx, m.term); err != nil {
		return err
	}
	_, err := m.homes.Quietly(ctx, e, events.ActionDestroy, m.name, removeCall(m.name))
	if errdefs.IsConflict(err) {
		return m.keep(e, "a container has begun to use it")
	}
	return err
}

func (m *move) keep(e *view.Engine, reason string) error {
	what := "unverified copy"
	if m.Committed() {
		what = "original"
	}
	return fault.Also(fmt.Errorf("the %s of volume %s is kept on %s, because %s: "+
		"look at it, and remove it with `docker volume rm %[3]s/%[2]s` if it is not wanted",
		what, m.name, e.Name(), reason), errKept)
}

// mark returns the label which proves that this move created a volume.
func (m *move) mark() map[string]string { return map[string]string{label.Move: m.ID} }

// finding is what an engine has under the volume's name.
type finding int

const (
	absent  finding = iota
	own             // made by this move
	foreign         // made by anything else
)

// look asks e what it has under the volume's name. For a node that has left the cluster, e is nil.
func (m *move) look(ctx context.Context, e *view.Engine) (finding, error) {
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
