package simengine

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/docker/docker/api/types/container"
)

type faults struct {
	resumed          chan struct{} // non-nil while hung
	hungRoutes       []Route       // empty for all
	dropEvents       bool
	loseCreateAnswer bool
	invented         object
	distortedRoute   Route
	distortion       func(answer string) string
}

// Hang makes the engine accept calls to the given routes, or to all if none is
// given, and not answer them. An open event stream hangs with its route.
func (e *Engine) Hang(routes ...Route) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.faults.resumed == nil {
		e.faults.resumed = make(chan struct{})
	}
	e.faults.hungRoutes = routes
}

// Resume undoes Hang. Calls whose clients are still waiting are carried out.
func (e *Engine) Resume() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.faults.resumed != nil {
		close(e.faults.resumed)
		e.faults.resumed = nil
	}
}

// awaitResume blocks while the call's route hangs, and reports whether the call is still wanted.
func (e *Engine) awaitResume(c *call) bool {
	e.mu.Lock()
	resumed, routes := e.faults.resumed, e.faults.hungRoutes
	e.mu.Unlock()
	if resumed == nil || len(routes) > 0 && !slices.Contains(routes, c.route) {
		return true
	}
	select {
	case <-resumed:
		return true
	case <-c.ctx.Done():
		return false
	}
}

// DropEvents sets whether new events vanish, from streams and from the history
// alike. Streams stay open and give no sign of it.
func (e *Engine) DropEvents(drop bool) {
	e.locked(func() { e.faults.dropEvents = drop })
}

// LoseNextCreateAnswer lets the next successful create make its container,
// and then cuts the connection instead of answering.
func (e *Engine) LoseNextCreateAnswer() {
	e.locked(func() { e.faults.loseCreateAnswer = true })
}

// InventField adds a field to every container in inspect and in lists, as an
// engine newer than its client would.
func (e *Engine) InventField(name string, value json.RawMessage) {
	e.locked(func() { e.faults.invented = object{name: value}.with(e.faults.invented) })
}

// Distort passes the answers of one route through change, in place of any
// earlier distortion. The route must not stream. A nil change ends it.
func (e *Engine) Distort(route Route, change func(answer string) string) {
	e.locked(func() { e.faults.distortedRoute, e.faults.distortion = route, change })
}

func (e *Engine) distort(c *call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.faults.distortion != nil && e.faults.distortedRoute == c.route {
		c.answer = []byte(e.faults.distortion(string(c.answer)))
	}
}

// Restart is a restart of the daemon: open calls are cut, the event history is
// lost, and containers stop with no event to say so. Those whose policy is
// always or unless-stopped start again.
func (e *Engine) Restart() {
	e.mu.Lock()
	defer e.mu.Unlock()
	wereRunning := slices.DeleteFunc(e.newestFirst(), func(b *box) bool { return !b.running() })
	e.halt()
	for _, b := range wereRunning {
		e.autoRemove(b)
	}
	e.history = nil
	e.boot, e.shutDown = context.WithCancel(context.Background())
	for _, b := range wereRunning {
		if policy := b.host.RestartPolicy.Name; policy == container.RestartPolicyAlways || policy == container.RestartPolicyUnlessStopped {
			_ = e.start(b) // a failure shows in the container's state
		}
	}
}
