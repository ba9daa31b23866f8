// Package enginetest gives a test an [view.Engine] that watches a simulated engine.
//
// It is apart from simengine, which `shoal demo` links into the binary and so must not import testing.
package enginetest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
)

// Node is a simulated engine on loopback, and the Engine that watches it.
type Node struct {
	Sim    *simengine.Engine
	Engine *view.Engine // nil until Watch
	// OnContainer, if set before Watch, hears of each change to a container.
	OnContainer func(was, is *view.Container)
	// OnImages, if set before Watch, hears of each new reading of the images.
	OnImages func(was, is []*view.Image)
	// Handler answers the Engine's calls. It is Sim, unless it is replaced before Watch.
	Handler http.Handler
	// PassportKey, if set before Watch, is the one by which passports are read.
	PassportKey passport.Key

	t *testing.T
}

// owner admits any engine under its host name.
type owner struct{ *Node }

func (owner) Admit(context.Context) (map[string]string, error)        { return nil, nil }
func (owner) Identify(context.Context, view.Identity) error           { return nil }
func (owner) Name(_ context.Context, hostname string) (string, error) { return hostname, nil }
func (owner) StatusChanged(_, _ *view.Status)                         {}
func (o owner) ContainerChanged(was, is *view.Container)              { o.OnContainer(was, is) }
func (o owner) ImagesChanged(was, is []*view.Image)                   { o.OnImages(was, is) }
func (owner) ResourcesChanged(_ engine.Kind, _, _ []*view.Resource)   {}
func (owner) Event(*view.Event)                                       {}

// New returns a node that nothing watches yet. It ends with the test.
func New(t *testing.T, name string) *Node {
	sim := simengine.New(simengine.Options{Name: name, Root: t.TempDir()})
	t.Cleanup(sim.Close)
	return &Node{
		t: t, Sim: sim, Handler: sim,
		OnContainer: func(_, _ *view.Container) {},
		OnImages:    func(_, _ []*view.Image) {},
	}
}

// Watch returns once the engine has been read in full.
func (n *Node) Watch() *Node {
	n.t.Helper()
	server := httptest.NewServer(n.Handler)
	addr := server.Listener.Addr().String()
	// No pause of a busy machine reaches this limit.
	pool := view.NewPool(view.Policy{
		FailureLimit: 100, RelistMin: time.Hour, RelistMax: time.Hour,
		PassportKey: func() string { return string(n.PassportKey) },
	})
	n.Engine = pool.New("ID-"+n.Sim.Name(), "", addr, owner{n})
	n.Engine.Watcher.Found(engine.Endpoint{Addr: addr, Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}})
	var running sync.WaitGroup
	running.Go(func() { n.Engine.Run(n.t.Context()) })
	n.t.Cleanup(func() {
		running.Wait()
		pool.Close()
		n.Sim.Close()
		server.Close()
	})
	await.Equal(n.t, "the health of "+n.Sim.Name(), true, n.Engine.Healthy)
	return n
}

// Post calls the simulated engine directly, and returns the ID of what that made.
func (n *Node) Post(path, body string) string {
	n.t.Helper()
	request, answer := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	n.Sim.ServeHTTP(answer, request)
	if answer.Code >= http.StatusBadRequest {
		n.t.Fatalf("POST %s: %s", path, answer.Body)
	}
	return gjson.Get(answer.Body.String(), "Id").Str
}
