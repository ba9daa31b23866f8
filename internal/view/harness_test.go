package view_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

// relistEvery is so long that no listing repairs what a test is about, unless the test waits for one.
const relistEvery = 10 * time.Minute

// Patterns for the paths of calls.
const (
	listPath    = `/containers/json$`
	inspectPath = `/containers/.+/json$`
)

// rig is an Engine that watches a simulated one, in memory and on a simulated clock.
type rig struct {
	*view.Engine
	t     *testing.T
	sim   *simengine.Engine
	wire  *wire
	owner *recorder
	stop  func() // ends Run and waits for it
}

// simulate gives test an Engine that runs but has not been found yet.
func simulate(t *testing.T, options simengine.Options, test func(*testing.T, *rig)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // Go 1.26 crashes under -race if two threads fire a bubble's timers
	synctest.Test(t, func(t *testing.T) {
		options.Name = "alpha"
		sim := simengine.New(options)
		pool := view.NewPool(view.Policy{FailureLimit: 3, RelistMin: relistEvery, RelistMax: relistEvery})
		r := &rig{t: t, sim: sim, owner: &recorder{t: t, containers: map[string]*view.Container{}}}
		r.wire = &wire{sim: sim, accepted: make(chan net.Conn), closed: make(chan struct{})}
		r.Engine = pool.New("ID-A", "", "", r.owner)
		server := &http.Server{Handler: r.wire}

		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { r.Run(ctx) })
		r.stop = func() {
			cancel()
			running.Wait()
		}
		go func() { _ = server.Serve(r.wire) }()
		t.Cleanup(func() {
			r.stop()
			sim.Close()
			pool.Close()
			_ = server.Close()
			advance(time.Minute) // net/http lingers over closed connections
		})
		test(t, r)
	})
}

// watch gives test a Healthy Engine.
func watch(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		r.connect()
		test(t, r)
	})
}

// advance moves the simulated clock, and lets everything that is then due happen.
func advance(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// catchUp waits long enough for an event to be acted on, and too briefly for any timeout.
func catchUp() { advance(100 * time.Millisecond) }

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inBackground starts call, and returns once it has ended or is blocked.
func inBackground(call func() error) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- call() }()
	synctest.Wait()
	return ended
}

// findAt gives the engine an address that is only for show: nothing leaves the process.
func (r *rig) findAt(addr string) { r.Watcher.Found(engine.Endpoint{Addr: addr, Dial: r.wire.dial}) }

func (r *rig) find() { r.findAt("192.0.2.1:2375") }

func (r *rig) connect() {
	r.t.Helper()
	r.find()
	r.awaitState(view.Healthy)
	catchUp()
}

func (r *rig) awaitState(want view.State) {
	r.t.Helper()
	await.Equal(r.t, "the state", want, func() view.State { return r.Status().State })
}

// directly makes a call behind the Engine's back.
func (r *rig) directly(method, path, body string) string {
	r.t.Helper()
	request, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	r.sim.ServeHTTP(answer, request)
	if answer.Code >= http.StatusBadRequest {
		r.t.Fatalf("%s %s: %s", method, path, answer.Body)
	}
	return answer.Body.String()
}

func (r *rig) create(name string) (id string) {
	r.t.Helper()
	return gjson.Get(r.directly("POST", "/containers/create?name="+name, `{"Image":"busybox","Cmd":["top"]}`), "Id").Str
}

func (r *rig) act(name, action string) {
	r.t.Helper()
	r.directly("POST", "/containers/"+name+"/"+action, "")
}

func (r *rig) remove(name string) {
	r.t.Helper()
	r.directly("DELETE", "/containers/"+name+"?force=1", "")
}

// container returns what the owner was last told of a container that must exist.
func (r *rig) container(name string) *view.Container {
	r.t.Helper()
	r.owner.mu.Lock()
	defer r.owner.mu.Unlock()
	for _, c := range r.owner.containers {
		if c.Name == name {
			return c
		}
	}
	r.t.Fatalf("the mirror has no container %s", name)
	return nil
}

// expectMirror takes the containers' states by name.
func (r *rig) expectMirror(want states) {
	r.t.Helper()
	r.owner.mu.Lock()
	defer r.owner.mu.Unlock()
	expect(r.t, "the mirror", r.owner.states(), want)
}

type states map[string]string

// recorder is an Owner that keeps what it is told.
type recorder struct {
	t *testing.T

	mu         sync.Mutex
	refusal    error
	labels     map[string]string
	healths    []int
	containers map[string]*view.Container
	images     []*view.Image
	changes    int // of containers and images
	events     []heard
}

// heard is an event, with the mirror as it then stood.
type heard struct {
	Event  string
	Mirror states
}

func (o *recorder) Admit(context.Context) (map[string]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.labels, o.refusal
}

func (o *recorder) admit(labels map[string]string, refusal error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.labels, o.refusal = labels, refusal
}

func (*recorder) Identify(context.Context, view.Identity) error { return nil }

func (*recorder) Name(_ context.Context, hostname string) (string, error) { return hostname, nil }

func (o *recorder) StatusChanged(was, is *view.Status) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if is.Health != was.Health {
		o.healths = append(o.healths, is.Health)
	}
}

func (o *recorder) ContainerChanged(was, is *view.Container) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changes++
	if was != nil {
		if o.containers[was.ID] != was {
			o.t.Errorf("%s changed from a reading that was not the last one reported", was.Name)
		}
		delete(o.containers, was.ID)
	}
	if is != nil {
		if o.containers[is.ID] != nil {
			o.t.Errorf("%s was reported as new twice", is.Name)
		}
		o.containers[is.ID] = is
	}
}

func (*recorder) ResourcesChanged(_ engine.Kind, _, _ []*view.Resource) {}

func (o *recorder) ImagesChanged(_, is []*view.Image) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changes++
	o.images = is
}

func (o *recorder) Event(event *view.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if event.Type == "container" {
		o.events = append(o.events, heard{string(event.Action) + " " + event.Actor.Attributes["name"], o.states()})
	}
}

func (o *recorder) states() states {
	all := states{}
	for _, c := range o.containers {
		all[c.Name] = c.State.Status
	}
	return all
}

func (o *recorder) healthHistory() []int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.healths)
}

func (o *recorder) heard() []heard {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.events)
}

func (o *recorder) eventNames() (names []string) {
	for _, h := range o.heard() {
		names = append(names, h.Event)
	}
	return names
}

func (o *recorder) changeCount() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changes
}

// wire is the network between the two engines: a listener in memory that can
// be unplugged, and a handler that can change or delay answers.
type wire struct {
	sim      *simengine.Engine
	accepted chan net.Conn
	closed   chan struct{}

	mu        sync.Mutex
	unplugged bool
	conns     []net.Conn
	calls     []*url.URL
	path      *regexp.Regexp
	change    func(answer string) string
}

func (w *wire) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

func (w *wire) Close() error {
	close(w.closed)
	return nil
}

func (w *wire) Accept() (net.Conn, error) {
	select {
	case conn := <-w.accepted:
		return conn, nil
	case <-w.closed:
		return nil, net.ErrClosed
	}
}

func (w *wire) dial(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	w.mu.Lock()
	unplugged := w.unplugged
	w.conns = append(w.conns, far)
	w.mu.Unlock()
	if unplugged {
		return nil, errors.New("unplugged")
	}
	select {
	case w.accepted <- far:
		return near, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// unplug cuts all connections, and refuses new ones until plugIn is called.
func (w *wire) unplug() (plugIn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unplugged = true
	for _, conn := range w.conns {
		_ = conn.Close()
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unplugged = false
	}
}

// rewrite passes the answers for the paths that match through change, in place of any earlier one.
func (w *wire) rewrite(path string, change func(answer string) string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.path, w.change = regexp.MustCompile(path), change
}

// holdNext lets the engine answer the next call for path, and keeps that answer on the wire until release.
func (w *wire) holdNext(path string) (release func()) {
	only, released := make(chan struct{}, 1), make(chan struct{})
	w.rewrite(path, func(answer string) string {
		select {
		case only <- struct{}{}:
			<-released
		default:
		}
		return answer
	})
	return func() { close(released) }
}

func (w *wire) lastCall(pathSuffix string) *url.URL {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, call := range slices.Backward(w.calls) {
		if strings.HasSuffix(call.Path, pathSuffix) {
			return call
		}
	}
	return &url.URL{}
}

func (w *wire) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	w.calls = append(w.calls, r.URL)
	path, change := w.path, w.change
	w.mu.Unlock()
	if path == nil || !path.MatchString(r.URL.Path) {
		w.sim.ServeHTTP(out, r)
		return
	}
	answer := httptest.NewRecorder()
	w.sim.ServeHTTP(answer, r)
	body := change(answer.Body.String())
	maps.Copy(out.Header(), answer.Header())
	out.Header().Del("Content-Length")
	out.WriteHeader(answer.Code)
	_, _ = out.Write([]byte(body))
}
