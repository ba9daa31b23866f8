package simengine

import (
	"net/http"
	"slices"
	"sync"
)

// faults are failures on the way between a client and the engine's handlers. They know nothing of its state.
type faults struct {
	mu               sync.Mutex
	resumed          chan struct{} // non-nil while hung
	hungRoutes       []Route       // empty for all
	loseCreateAnswer bool
	distortedRoute   Route
	distortion       func(answer string) string
}

// Hang makes the engine accept calls to the given routes, or to all if none is
// given, and not answer them. An open event stream hangs with its route.
func (f *faults) Hang(routes ...Route) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.resumed == nil {
		f.resumed = make(chan struct{})
	}
	f.hungRoutes = routes
}

// Resume undoes Hang. Calls whose clients are still waiting are carried out.
func (f *faults) Resume() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.resumed != nil {
		close(f.resumed)
		f.resumed = nil
	}
}

// LoseNextCreateAnswer lets the next successful create make its container,
// and then cuts the connection instead of answering.
func (f *faults) LoseNextCreateAnswer() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loseCreateAnswer = true
}

// Distort passes the answers of one route through change, in place of any
// earlier distortion. The route must not stream. A nil change ends it.
func (f *faults) Distort(route Route, change func(answer string) string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.distortedRoute, f.distortion = route, change
}

// awaitResume blocks while the call's route hangs, and reports whether the call is still wanted.
func (f *faults) awaitResume(c *call) bool {
	f.mu.Lock()
	resumed, routes := f.resumed, f.hungRoutes
	f.mu.Unlock()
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

// tamper distorts a call's answer if a test has asked for that, and reports whether the answer is to be lost.
func (f *faults) tamper(c *call) (lost bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.loseCreateAnswer && c.route == ContainerCreate && c.status == http.StatusCreated {
		f.loseCreateAnswer = false
		return true
	}
	if f.distortion != nil && f.distortedRoute == c.route {
		c.answer = []byte(f.distortion(string(c.answer)))
	}
	return false
}
