package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// clearInterval is the time between rounds of ClearUp. It is also how long the last calls of an interrupted move
	// have to take effect.
	clearInterval = time.Second
	// retryRounds is the number of rounds between tries of a move while the health of its nodes is unchanged.
	retryRounds = 10
	// freshFor is how long the originals of a move are taken to be as it has verified them.
	freshFor = time.Second
)

var errAway = errors.New("a node is away")

// ClearUp removes what interrupted moves have left, until ctx ends.
func (m *Mover) ClearUp(ctx, term context.Context) {
	var clearing sync.WaitGroup
	defer clearing.Wait()
	// A move is left alone until its state has been the same for a whole round, because an engine that has just come
	// back may still be working on the move's calls.
	type state struct {
		id                           string
		sourceHealthy, targetHealthy bool
	}
	warning := &rate.Sometimes{Interval: time.Minute}
	begin := func(id string, work func() error) {
		if _, busy := m.underWay.LoadOrStore(id, endedMeter()); busy {
			return
		}
		clearing.Go(func() {
			defer m.underWay.Delete(id)
			if err := work(); err != nil && !errors.Is(err, errAway) && ctx.Err() == nil {
				warning.Do(func() { m.Log.WithError(err).Warn("Cannot clear up after a move") })
			}
		})
	}
	var rounds map[state]int
	for ; ctx.Err() == nil; pace.Pause(ctx, clearInterval) {
		now, moves := map[state]int{}, m.Store.Homes.Moves()
		for id, rows := range moves {
			if _, busy := m.underWay.Load(id); busy {
				continue
			}
			seen := state{id, isHealthy(m.Engines.ByID(rows[0].Move.From)), isHealthy(m.Engines.ByID(rows[0].Move.To))}
			if now[seen] = rounds[seen] + 1; rounds[seen]%retryRounds == 1 {
				begin(id, func() error { return m.clear(ctx, term, id, time.Time{}) })
			}
		}
		for id, late := range m.abandoned(term) {
			if moves[id] == nil {
				begin(id, func() error { return late.sweep(ctx) })
			}
		}
		rounds = now
	}
}

func isHealthy(e *view.Engine) bool { return e != nil && e.Healthy() }

// clearing is the last step of one move.
type clearing struct {
	*Mover
	term context.Context
	// An engine is nil if its node has left the cluster.
	source, target *view.Engine
	// verified is when this manager found the originals to be as they were copied, if it did.
	verified time.Time
}

func (c clearing) fresh() bool { return time.Since(c.verified) < freshFor }

// clear removes the originals of a move that was committed, or else its copies, and then its record.
func (m *Mover) clear(ctx, term context.Context, id string, verified time.Time) error {
	// A manager that has lost its term might mistake committed copies for partial ones.
	if err := m.Store.Raft.Verify(ctx, term); err != nil {
		return err
	}
	rows := m.Store.Homes.Moves()[id]
	if len(rows) == 0 {
		return nil
	}
	// An engine removes a volume only once its containers are gone.
	slices.SortFunc(rows, func(a, b store.Home) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	record := rows[0].Move
	c := clearing{m, term, m.Engines.ByID(record.From), m.Engines.ByID(record.To), verified}
	if err := cmp.Or(c.restoreRestartPolicies(ctx, rows), c.read(ctx, record.From), c.read(ctx, record.To)); err != nil {
		return err
	}
	for _, row := range rows {
		clearRow := c.clearVolume
		if row.Kind == store.ContainerKind {
			clearRow = c.clearContainer
		}
		if err := clearRow(ctx, row); err != nil {
			return fmt.Errorf("%s: %w", m.describe(row), err)
		}
	}
	if !record.Committed() && !record.Unconfirmed && c.source != nil && c.target != nil {
		if err := c.abandon(ctx, rows); err != nil {
			return err
		}
	}
	return c.end(ctx, rows)
}

// restoreRestartPolicies does not wait for the target, as the originals are in use again.
func (c clearing) restoreRestartPolicies(ctx context.Context, rows []store.Home) error {
	for _, row := range rows {
		original := containerOn(c.source, row.Name)
		if row.Move.Committed() || row.Move.RestartPolicy == "" || original == nil || !c.source.Healthy() {
			continue
		}
		if err := c.restoreRestartPolicy(ctx, original, row.Move.RestartPolicy); err != nil {
			return err
		}
	}
	return nil
}

// restoreRestartPolicy leaves alone a policy that a user has set since.
func (c clearing) restoreRestartPolicy(ctx context.Context, original *view.Container, policy string) error {
	inspected, err := c.source.FetchObject(ctx, engine.Call{Path: "/containers/" + original.ID + "/json"})
	if err != nil || inspected.Get("HostConfig.RestartPolicy.Name").Str != "no" {
		return err
	}
	return c.setRestartPolicy(ctx, original, policy)
}

func (m *Mover) setRestartPolicy(ctx context.Context, c *view.Container, policy string) error {
	call := engine.Call{Method: http.MethodPost, Path: "/containers/" + c.ID + "/update"}
	call = call.WithJSON(`{"RestartPolicy":` + policy + `}`)
	_, err := m.echoes.updates.Quietly(ctx, c.Engine, events.ActionUpdate, c.ID, call)
	if engine.OutcomeUnknown(err) {
		return fault.Also(err, errUnsettled)
	}
	return err
}

// read brings the view of a node up to date, unless the node has left the cluster.
func (c clearing) read(ctx context.Context, nodeID string) error {
	e := c.Engines.ByID(nodeID)
	if _, belongs := c.Store.Nodes.Get(nodeID); e == nil && !belongs {
		return nil
	}
	switch {
	case !isHealthy(e):
		return errAway
	case c.fresh():
		return nil
	}
	return e.Mirror.Relist(ctx)
}

// containerOn returns a container of an engine, which may be nil.
func containerOn(e *view.Engine, id string) *view.Container {
	if e == nil {
		return nil
	}
	return e.Mirror.Container(id)
}

// copyOn returns the copy that a move has made of a container on an engine, which may be nil.
func copyOn(e *view.Engine, moveID, originalID string) *view.Container {
	if e == nil {
		return nil
	}
	for _, c := range e.Mirror.Containers() {
		if past := c.Past(); past != nil && past.Move == moveID && past.Original == originalID {
			return c
		}
	}
	return nil
}

// clearContainer leaves one container under the ID. The other is removed if it has nothing of its own.
func (c clearing) clearContainer(ctx context.Context, row store.Home) error {
	original, made := containerOn(c.source, row.Name), copyOn(c.target, row.Move.ID, row.Name)
	if row.Move.Committed() {
		switch {
		case original == nil:
			return nil
		case c.target == nil:
			c.Log.Warnf("Container %s is back on node %s, as it was before its move, because its new node is gone",
				original.Name, c.source.Name())
			return c.restoreRestartPolicy(ctx, original, cmp.Or(row.Move.RestartPolicy, `{"Name":"no"}`))
		case c.fresh():
			return c.removeContainer(ctx, original)
		}
		switch asCopied, err := isAsCopied(ctx, original, row.Move.Digest); {
		case err != nil:
			return err
		case !asCopied:
			return c.supersede(ctx, original, "it has run or been written to since it was copied")
		}
		return c.removeContainer(ctx, original)
	}
	switch {
	case made == nil:
		return nil
	case original == nil && row.Move.Unconfirmed:
		c.Log.Warnf("The unverified copy of container %s is kept on node %s, because the original is gone",
			made.Name, c.target.Name())
		return nil
	case c.source == nil:
		return c.supersede(ctx, made, "the node of its original is gone, and it may be incomplete")
	case row.Move.Unconfirmed && made.HasStarted():
		return c.supersede(ctx, original, "its move was completed after the backup")
	case row.Move.Unconfirmed || made.HasStarted():
		return c.supersede(ctx, made, "it may have been used")
	}
	return c.removeContainer(ctx, made)
}

func (c clearing) removeContainer(ctx context.Context, gone *view.Container) error {
	if err := c.Store.Raft.Verify(ctx, c.term); err != nil {
		return err
	}
	c.echoes.expect(gone.ID) // It has no further events, so this need not end.
	_, err := gone.Engine.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/containers/" + gone.ID})
	if err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	gone.Engine.Mirror.Forget(gone.ID)
	return nil
}

// supersede keeps a container under another name and ID.
func (c clearing) supersede(ctx context.Context, kept *view.Container, reason string) error {
	if kept.Superseded() {
		return nil
	}
	name := view.SupersededName(kept.Name, kept.ID)
	path := "/containers/" + kept.ID + "/rename"
	call := engine.Call{Method: http.MethodPost, Path: path, Query: url.Values{"name": {name}}}
	if _, err := kept.Engine.Fetch(ctx, call); err != nil {
		return err
	}
	c.Log.Warnf("Container %s is kept on node %s as %s, because %s", kept.Name, kept.Engine.Name(), name, reason)
	return kept.Engine.Mirror.Refresh(ctx, kept.ID)
}

// clearVolume removes the hidden volume, unless it may be the only or the newer version of the data.
func (c clearing) clearVolume(ctx context.Context, row store.Home) error {
	if err := c.removeCarriers(ctx, row); err != nil {
		return err
	}
	hasOriginal, _, err := c.look(ctx, c.source, row)
	if err != nil {
		return err
	}
	_, hasCopy, err := c.look(ctx, c.target, row)
	if err != nil {
		return err
	}
	switch committed := row.Move.Committed(); {
	case committed && !hasOriginal, !committed && !hasCopy:
		return nil
	case committed && !hasCopy:
		return c.keep(c.source, row, "its copy is gone")
	case committed:
		return c.removeOriginal(ctx, row)
	case c.source == nil && !row.Move.Unconfirmed:
		return cmp.Or(c.Volumes.MarkPartial(ctx, row.Name), c.keep(c.target, row, "the node of the original is gone"))
	case row.Move.Unconfirmed:
		return c.keep(c.target, row, "the store was restored or recovered, and the move may have been completed")
	}
	return c.removeVolume(ctx, c.target, row)
}

// look asks e whether it has a volume of the name, and whether this move has made that.
func (c clearing) look(ctx context.Context, e *view.Engine, row store.Home) (exists, isCopy bool, err error) {
	if e == nil {
		return false, false, nil
	}
	v, err := engine.Decode[volume.Volume](ctx, e, engine.Call{Path: "/volumes/" + row.Name})
	if errdefs.IsNotFound(err) {
		return false, false, nil
	}
	return err == nil, v.Labels[label.Move] == row.Move.ID, err
}

func (c clearing) removeOriginal(ctx context.Context, row store.Home) error {
	if !c.fresh() {
		if !c.Carries(c.source) {
			return c.keep(c.source, row, "it cannot be checked for changes")
		}
		switch asCopied, err := c.volumeIsAsCopied(ctx, c.source, row.Name, row.Move.Digest); {
		case err != nil:
			return err
		case !asCopied:
			return c.keep(c.source, row, "it may have changed since it was copied")
		}
	}
	return c.removeVolume(ctx, c.source, row)
}

// deleteTimeout allows for millions of files.
const deleteTimeout = time.Hour

func (c clearing) removeVolume(ctx context.Context, e *view.Engine, row store.Home) error {
	err := c.deleteVolume(ctx, e, row.Name)
	if errdefs.IsConflict(err) {
		return c.keep(e, row, "a container has it")
	}
	return err
}

func (c clearing) deleteVolume(ctx context.Context, e *view.Engine, name string) error {
	if err := c.Store.Raft.Verify(ctx, c.term); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	call := engine.Call{Method: http.MethodDelete, Path: "/volumes/" + name}
	_, err := c.Volumes.Quietly(ctx, e, events.ActionDestroy, name, call)
	return err
}

// keep warns of a volume that will be listed beside the other, once the move has ended.
func (c clearing) keep(e *view.Engine, row store.Home, reason string) error {
	what := "unverified copy"
	if row.Move.Committed() {
		what = "original"
	}
	c.Log.Warnf("The %s of volume %s is kept on %s, because %s: "+
		"look at it, and remove it with `docker volume rm %[3]s/%[2]s` if it is not wanted", what, row.Name, e.Name(), reason)
	return nil
}

// end deletes the record, after which nothing is hidden.
func (c clearing) end(ctx context.Context, rows []store.Home) error {
	defer c.Hidden.Sync()
	for _, row := range rows {
		var err error
		if row.Kind == store.ContainerKind {
			err = c.Store.Homes.Put(ctx, store.Home{Kind: row.Kind, Name: row.Name})
		} else {
			err = c.Volumes.EndMove(ctx, row.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
