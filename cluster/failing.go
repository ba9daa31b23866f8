package cluster

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// onlyFailingNodesSuit reports whether a request has nowhere else to go, however long it waits.
// That the other nodes are full is no reason: a failing node would then swallow every job
// that is queued. The caller holds l.mu.
func (l *ledger) onlyFailingNodesSuit(s *scheduler.Scheduler, req *node.Request) bool {
	nodes := l.fleet.Nodes()
	if !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Failing }) {
		return false
	}
	prospect := s.Prospects(req)
	return !slices.ContainsFunc(nodes, func(n *node.Node) bool {
		return !n.Failing && n.Health > 0 && !n.Cordoned && prospect(n) != scheduler.Never
	})
}

// start starts a container for the cluster itself, and judges its node as for a client.
func (c *Cluster) start(ctx context.Context, container *engine.Container) error {
	began := time.Now()
	err := c.networks.Join(ctx, container, func() error {
		ended := container.TimeStart()
		_, err := container.Engine.Fetch(ctx, engine.Call{Method: http.MethodPost, Path: "/containers/" + container.ID + "/start"})
		ended(err)
		return err
	})
	container.JudgeStart(began, err)
	return err
}

// timed returns a call that starts a container, and counts against the node if it hangs.
func timed(container *engine.Container, start func() (*http.Response, error)) func() (*http.Response, error) {
	return func() (*http.Response, error) {
		ended := container.TimeStart()
		response, err := start()
		ended(err)
		return response, err
	}
}

// judgeStart counts an engine's answer to a start for the node or against it. The answer can
// still be read afterwards.
func judgeStart(container *engine.Container, began time.Time, response *http.Response) {
	if response.StatusCode == http.StatusNoContent {
		container.JudgeStart(began, nil)
	} else if response.StatusCode >= http.StatusBadRequest {
		body, _ := io.ReadAll(io.LimitReader(response.Body, limit.BodyBytes)) // what arrived is all there is to judge
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(body))
		container.JudgeStart(began, &engine.RefusalError{Status: response.StatusCode, Message: gjson.GetBytes(body, "message").Str})
	}
}

// logTrouble tells the operator when a node begins to be passed over, and when it works again.
func (c *Cluster) logTrouble(was, is *engine.Status) {
	switch {
	case was.Trouble.Err == nil && is.Trouble.Err != nil:
		c.config.Log.Warnf("Node %s is passed over for now, as %v", is.Name, is.Trouble.Err)
	case was.Trouble.Err != nil && is.Trouble.Err == nil && is.State == engine.Healthy:
		c.config.Log.Infof("Node %s runs containers again", is.Name)
	}
}
