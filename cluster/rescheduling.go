package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/lifecycle"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	askManagersTimeout = 2 * time.Second
	// pruneWait must be finite: the prune may be waiting for a move, and that for the task which is being drained.
	pruneWait = 2 * time.Second
)

// forRescheduler is the [reschedule.Cluster], put together from the parts that have its methods.
type forRescheduler struct {
	placement.Tasks
	*lifecycle.Service
	mover *move.Mover
	otherManagers
}

func (r forRescheduler) ReplacedChanged() { r.mover.Hidden.Sync() }

func (r forRescheduler) Carry(ctx context.Context, from, to *view.Container, begin func() error) (bool, error) {
	return r.mover.Carry(ctx, from, to, begin)
}

func (r forRescheduler) HoldOffPrunes(ctx context.Context, engines ...*view.Engine) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, pruneWait)
	defer cancel()
	var subjects []string
	for _, e := range engines {
		subjects = append(subjects, locality.Stopped(e))
	}
	hold, err := r.mover.Gate.Enter(ctx, subjects, nil)
	if err != nil {
		return nil, fault.Unavailable("containers are being pruned on %s", view.Names(engines))
	}
	return hold.Release, nil
}

func (r forRescheduler) HandOver(from, to *view.Container) { r.mover.HandOver(from, to) }

// followHidden keeps up with the containers that the primary has replaced, or is moving.
func (c *Cluster) followHidden(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.Store.Raft.Changed()
		c.hidden.Sync()
		select {
		case <-changed:
			pace.Pause(ctx, storePause)
		case <-ctx.Done():
		}
	}
}

// otherManagers asks the other managers what they have seen of a task's container.
type otherManagers struct {
	leadership *leadership.Leadership
	transport  http.RoundTripper
}

// OtherLastRuns asks each manager that follows this one, and fails if one of them does not answer.
// It also returns the names of those that are down.
func (o otherManagers) OtherLastRuns(ctx context.Context, task store.Task) ([]reschedule.LastRun, []string, error) {
	ctx, cancel := context.WithTimeout(ctx, askManagersTimeout)
	defer cancel()
	var others []leadership.Manager
	var down []string
	for _, m := range o.leadership.Managers() {
		if m.Silent {
			down = append(down, m.Name)
		} else if !m.Self {
			others = append(others, m)
		}
	}
	runs, err := fanout.Map(others, view.Concurrency, func(m leadership.Manager) (reschedule.LastRun, error) {
		run, err := o.ask(ctx, m.ID, task)
		if err != nil {
			err = fmt.Errorf("manager %s has not said whether it saw the container end: %w", m.Name, err)
		}
		return run, err
	})
	return runs, down, err
}

func (o otherManagers) ask(ctx context.Context, id string, task store.Task) (run reschedule.LastRun, err error) {
	// The node is named because a manager that has just started may not have the task's record yet.
	path := "/shoal/v1/sightings/" + task.ContainerID + "?node=" + url.QueryEscape(task.NodeID)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return run, err
	}
	peers.Address(request, id, access.Caller{})
	response, err := o.transport.RoundTrip(request)
	if err != nil {
		return run, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(io.LimitReader(response.Body, limit.BodyBytes)).Decode(&run)
	case http.StatusNotFound: // A manager of an earlier release does not track runs.
	default:
		err = fmt.Errorf("status %d", response.StatusCode)
	}
	return run, err
}
