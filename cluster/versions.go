package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/docker/docker/api/types/versions"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// joinSpread is how far apart nodes that were started together may join.
const joinSpread = time.Second

// APIVersions decides which versions of the Engine API a manager serves: those that all its engines have, and at
// least engine.MinAPIVersion to engine.MaxAPIVersion. The range never narrows, since clients have negotiated.
type APIVersions struct {
	// ready reports whether the range may widen.
	ready    func() bool
	engines  func() []*view.Engine
	revision func() uint64

	mu       sync.Mutex
	served   engine.APIRange
	reviewed uint64 // the revision that served takes into account
}

// NewAPIVersions returns the cluster's range of versions.
func (c *Cluster) NewAPIVersions() *APIVersions {
	return &APIVersions{
		// A manager that is starting has read only some engines. And a request may be forwarded to any manager, of
		// which those that read only the first format of the store refuse the wider range.
		ready:   func() bool { return isClosed(c.Leadership.Started()) && c.Store.Format() >= 2 },
		engines: c.Engines.All, revision: c.revision,
		served: engine.APIRange{Min: engine.MinAPIVersion, Max: engine.MaxAPIVersion},
	}
}

// Served returns the range. The first nodes of a new cluster may be its newest, so before it offers a newer version
// it waits, for at most joinSpread, for the nodes that are joining with them.
func (v *APIVersions) Served(ctx context.Context) engine.APIRange {
	revision := v.revision()
	v.mu.Lock()
	served, current := v.served, v.reviewed == revision
	v.mu.Unlock()
	if current || !v.ready() {
		return served
	}
	common, changed := commonAPI(v.engines())
	if !served.Has(common.Max) {
		if !pace.Pause(ctx, joinSpread-time.Since(changed)) {
			return served
		}
		common, _ = commonAPI(v.engines())
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	if v.reviewed = revision; common.Min != "" && versions.LessThan(common.Min, v.served.Min) {
		v.served.Min = common.Min
	}
	if !v.served.Has(common.Max) {
		v.served.Max = common.Max
	}
	return v.served
}

// commonAPI returns the highest minimum and the lowest maximum of the engines, within what Shoal knows, and when
// one of them last changed its state. The range is zero if there is no engine, or one is about to tell its own.
func commonAPI(engines []*view.Engine) (common engine.APIRange, changed time.Time) {
	ranges := map[engine.APIRange]bool{}
	for _, e := range engines {
		status := e.Status()
		switch {
		case status.API.Max != "":
			ranges[status.API] = true
		case status.State == view.Pending && status.Err == nil:
			return engine.APIRange{}, changed
		}
		if status.Since.After(changed) {
			changed = status.Since
		}
	}
	if len(ranges) > 0 {
		common = engine.KnownAPI
	}
	for api := range ranges {
		if versions.GreaterThan(api.Min, common.Min) {
			common.Min = api.Min
		}
		if !api.Has(common.Max) {
			common.Max = api.Max
		}
	}
	return common, changed
}
