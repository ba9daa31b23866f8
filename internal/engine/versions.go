package engine

import (
	"context"

	"github.com/docker/docker/api/types/versions"

	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
)

// The Engine API versions that Shoal speaks, to clients and to engines. The
// highest is the last before 1.52 reshaped events, inspect and disk usage, so
// that engines old and new give answers of one shape.
const (
	MinAPIVersion = "1.40"
	MaxAPIVersion = "1.51"
)

// APIRange is the span of API versions that an engine accepts.
type APIRange struct{ Min, Max string }

// nearest returns the version in the range that is closest to want.
func (r APIRange) nearest(want string) string {
	switch {
	case versions.GreaterThan(want, r.Max):
		return r.Max
	case versions.LessThan(want, r.Min):
		return r.Min
	}
	return want
}

// Has reports whether the engine has the features of version.
func (r APIRange) Has(version string) bool { return versions.GreaterThanOrEqualTo(r.Max, version) }

// route is how calls reach an engine during one session.
type route struct {
	endpoint *Endpoint
	// calls has the route's own connections, so that none is reused after a reconnect.
	calls *keepalive.Host
	api   APIRange

	// alive ends when the engine is given up on. It outlasts a session that
	// ends for a lesser cause, such as a broken event stream.
	alive  context.Context
	giveUp context.CancelCauseFunc
}

// reroute sends further calls to endpoint. The caller holds e.mu.
func (e *Engine) reroute(endpoint *Endpoint) {
	next := route{}
	if current := e.route.Load(); current != nil {
		next = *current
		current.calls.Close()
	}
	next.endpoint, next.calls = endpoint, e.pool.conns.Host(endpoint.dialForCalls)
	if next.alive == nil || next.alive.Err() != nil {
		next.alive, next.giveUp = context.WithCancelCause(context.Background())
	}
	e.route.Store(&next)
}
