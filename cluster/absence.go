package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Only the primary knows all that the cluster has made. Any other manager's view may be behind,
// and clients act on "not found": docker rm -f takes it for success, and Compose makes another.

const censusTimeout = 5 * time.Second

// census is the latest listing of all engines' containers. Requests that wait together share the next.
type census struct {
	mu     sync.Mutex
	began  time.Time
	silent []*engine.Engine
}

// ConfirmAbsence vets the "not found" that this manager's view has given. It returns
// store.ErrNotPrimary unless this manager is the primary, or is the only one.
func (c *Cluster) ConfirmAbsence(ctx context.Context) error {
	if !c.config.Store.Accompanied() {
		return nil
	}
	return c.verifyReign(ctx)
}

// LookFor is for a manager that reaches no primary. If its view has no container that ref means, it
// asks the engines. It fails if that finds none either, and an engine has not answered.
func (c *Cluster) LookFor(ctx context.Context, ref string) error {
	missing := func() bool {
		_, err := c.find(ref)
		return errdefs.IsNotFound(err)
	}
	if err := c.AwaitReady(ctx); err != nil || !c.config.Store.Accompanied() || !missing() {
		return err
	}
	if silent := c.takeCensus(ctx); len(silent) > 0 && missing() {
		return fault.Unavailable("cannot tell whether there is a container %s: this manager reaches neither a primary nor node %s. "+
			"Ask another manager, or bring back the quorum", ref, roster.Names(silent))
	}
	return nil
}

// takeCensus brings the view up to date, and returns the engines for which it could not.
func (c *Cluster) takeCensus(ctx context.Context) []*engine.Engine {
	latest, asked := &c.sight.census, time.Now()
	latest.mu.Lock()
	defer latest.mu.Unlock()
	if !latest.began.After(asked) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), censusTimeout)
		defer cancel()
		latest.began = time.Now()
		latest.silent = c.engines.Ask(func(e *engine.Engine) bool { return e.Relist(ctx) == nil })
	}
	return latest.silent
}
