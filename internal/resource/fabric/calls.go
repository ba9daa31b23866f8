package fabric

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func ask[T any](ctx context.Context, e *view.Engine, path string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return engine.Decode[T](ctx, e, engine.Call{Path: path})
}

func listNodes(ctx context.Context, control *view.Engine) (map[string]swarm.Node, error) {
	listed, err := ask[[]swarm.Node](ctx, control, "/nodes")
	nodes := make(map[string]swarm.Node, len(listed))
	for _, n := range listed {
		nodes[n.ID] = n
	}
	return nodes, err
}

// leave takes e out of its swarm, but only if it still has that node ID there. The view of e may be a minute old,
// and somebody may have put the engine into a swarm of their own since.
func leave(ctx context.Context, e *view.Engine, swarmID string) error {
	if err := e.RefreshInfo(ctx); err != nil || swarmID == "" || e.Status().Swarm.NodeID != swarmID {
		return err
	}
	return post(ctx, e, "/swarm/leave", url.Values{"force": {"1"}}, struct{}{})
}

// post makes a call that changes a swarm, and then updates the view of e's part in it.
func post[Body any](ctx context.Context, e *view.Engine, path string, query url.Values, body Body) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	call := engine.Call{Method: http.MethodPost, Path: path, Query: query}
	_, err := e.Fetch(limited, call.WithJSON(rawjson.Encode(body)))
	return errors.Join(err, e.RefreshInfo(ctx))
}

// rereadInfo updates what the engines say about their swarms, if they answer quickly. There is no event for an
// engine that leaves a swarm.
func rereadInfo(ctx context.Context, engines []*view.Engine) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// An engine that fails to answer is asked again in the next round.
	_ = fanout.Each(engines, view.Concurrency, func(e *view.Engine) error { return e.RefreshInfo(ctx) })
}

func setRole(ctx context.Context, control *view.Engine, n swarm.Node, role swarm.NodeRole) error {
	n.Spec.Role = role
	query := url.Values{"version": {strconv.FormatUint(n.Version.Index, 10)}}
	if err := post(ctx, control, "/nodes/"+n.ID+"/update", query, n.Spec); err != nil {
		return fmt.Errorf("make %s a %s: %w", n.Description.Hostname, role, err)
	}
	return nil
}
