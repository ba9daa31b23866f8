package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Connect sends further calls to endpoint, on new connections. It must not run at the same time as another Connect,
// a Negotiate or an Abandon.
func (c *Client) Connect(endpoint Endpoint) {
	next := *c.session.Load()
	next.kept.Close()
	next.endpoint, next.kept = endpoint, c.conns.Host(endpoint.dialForCalls)
	if next.alive.Err() != nil {
		next.alive, next.abandon = context.WithCancelCause(context.Background())
	}
	c.session.Store(&next)
}

// Abandon fails the calls that are waiting for an answer, and all further ones until Connect.
func (c *Client) Abandon(cause error) { c.session.Load().abandon(cause) }

// CloseIdle ends the client's idle connections. It keeps no more until Connect.
func (c *Client) CloseIdle() { c.session.Load().kept.Close() }

// WhileHealthy returns a context that also ends at Abandon. A stream normally stays open once its answer has begun,
// so this is for streams that are of no use unless they arrive whole.
func (c *Client) WhileHealthy(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	session := c.session.Load()
	stop := context.AfterFunc(session.alive, func() { cancel(c.NoAnswer(context.Cause(session.alive))) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// ErrTooOld marks an engine whose API ends before Shoal's begins.
var ErrTooOld = errors.New("the engine is too old")

// Negotiate learns which API versions the engine has, so that further calls use one of them.
func (c *Client) Negotiate(ctx context.Context) error {
	resp, err := c.Do(ctx, Call{Path: "/version"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	version, err := agent.ReadVersion(resp)
	if err != nil {
		return err
	}
	api := APIRange{Min: version.MinAPIVersion, Max: version.APIVersion}
	if !api.Has(MinAPIVersion) {
		return fault.Also(fmt.Errorf("engine %s has API %s, and Shoal needs %s (Docker 19.03) or later",
			version.Version, api.Max, MinAPIVersion), ErrTooOld)
	}
	session := *c.session.Load()
	session.api = api
	c.session.Store(&session)
	return nil
}
