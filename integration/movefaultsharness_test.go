package integration

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// A moveStep is a moment of a move, told by the call to an engine that follows it.
type moveStep struct {
	name string
	// call is a pattern for what [describeCall] returns. It has # for the bundle's number.
	call      string
	onTarget  bool
	answered  bool // the engine has carried out the call, and only its answer is held up
	committed bool
}

var (
	intentRecorded = moveStep{name: "intent recorded", call: "POST /containers/ran-#/update"}
	policyOff      = moveStep{name: "policy off", call: "POST /volumes/create .*(volume|anonymous)-#", onTarget: true}
	volumeCreated  = moveStep{name: "volumes created", call: "POST /containers/create.*name=ran-#", onTarget: true}
	copyCreated    = moveStep{name: "copy created", call: "POST .*create.*name=idle-#", onTarget: true, answered: true}
	carrying       = moveStep{name: "carrying", call: "PUT /containers/idle-#/archive", onTarget: true}
	verifying      = moveStep{name: "verified", call: "GET /events.*idle-#", answered: true}
	moveCommitted  = moveStep{name: "committed", call: "DELETE /containers/(ran|idle)-#", committed: true}
	containersGone = moveStep{name: "containers removed", call: "DELETE /volumes/anonymous-#", committed: true}
	volumesGone    = moveStep{name: "volumes removed", call: "DELETE /volumes/volume-#", answered: true, committed: true}

	moveSteps = []moveStep{
		intentRecorded, policyOff, volumeCreated, copyCreated, carrying, verifying,
		moveCommitted, containersGone, volumesGone,
	}
)

// cutRig is a cluster in which moves from n1 to n2 are held at a step.
type cutRig struct {
	*rig.Cluster
	t              *testing.T
	source, target *rig.Engine
	bundles        []*cutBundle
	// full has the target's engine refuse all that would write to its disk.
	full atomic.Bool
	// late has the engines carry out held calls even if their callers have gone.
	late bool
}

// A cutBundle is a container that has run, one that has not and is linked to it, and their volumes.
type cutBundle struct {
	r                          *cutRig
	step                       moveStep
	ran, idle, volume          string // their names
	ranID, idleID, anonymous   string
	pattern                    *regexp.Regexp
	reached, released, handled chan struct{}
	release                    func()
	caught                     atomic.Bool
	hangUp                     context.CancelFunc
	answer                     func() rig.Answer
}

// newCutRig makes a bundle on n1 for each step.
func newCutRig(t *testing.T, c *rig.Cluster, steps ...moveStep) *cutRig {
	r := &cutRig{Cluster: c, t: t, source: c.Engines[0], target: c.Engines[1]}
	for i, step := range steps {
		r.bundles = append(r.bundles, r.newBundle(fmt.Sprint(i), step))
	}
	for _, e := range []*rig.Engine{r.source, r.target} {
		e.Intercept(func(w http.ResponseWriter, req *http.Request) bool { return r.intercept(e, w, req) })
	}
	return r
}

// newHeldMove returns the one bundle of a new cluster, whose move has come to a step.
func newHeldMove(t *testing.T, step moveStep, flags ...string) (*cutRig, *cutBundle) {
	t.Parallel()
	r := newCutRig(t, rig.NewGossipCluster(t, 2, flags...), step)
	r.holdMoves()
	return r, r.bundles[0]
}

func (r *cutRig) newBundle(number string, step moveStep) *cutBundle {
	b := &cutBundle{
		r: r, step: step, ran: "ran-" + number, idle: "idle-" + number, volume: "volume-" + number,
		pattern: regexp.MustCompile(strings.ReplaceAll(step.call, "#", number)),
		reached: make(chan struct{}), released: make(chan struct{}), handled: make(chan struct{}),
	}
	b.release = sync.OnceFunc(func() { close(b.released) })
	b.ranID = r.Run("--name %s --restart always -e constraint:node==~n1 -v %s:/named -v /anonymous", b.ran, b.volume)
	rig.Check(r.t, r.source.Print(b.ran, "a line\n"))
	rig.Check(r.t, r.source.Exit(b.ran, 3))
	await.Equal(r.t, "the state of "+b.ran, "exited", func() string { return r.Inspect(b.ran).Get("State.Status") })
	b.idleID = r.Create("--name %s --link %s", b.idle, b.ran)
	b.anonymous = r.Inspect(b.ran).Get(`Mounts.#(Destination=="/anonymous").Name`)
	for name, files := range b.files() {
		for _, file := range files {
			r.WriteFile(name, file, name+file)
		}
	}
	return b
}

func (b *cutBundle) files() map[string][]string {
	return map[string][]string{b.ran: {"/note", "/named/note", "/anonymous/note"}, b.idle: {"/note"}}
}

var versionPrefix = regexp.MustCompile(`^/v[\d.]+`)

// describeCall returns a request in one line, with names in place of IDs.
func (r *cutRig) describeCall(e *rig.Engine, req *http.Request) string {
	text := req.Method + " " + versionPrefix.ReplaceAllString(req.URL.RequestURI(), "")
	if req.Method == http.MethodPost && req.Header.Get("Content-Type") == "application/json" {
		body, _ := io.ReadAll(req.Body) // The engine refuses what is cut short.
		req.Body, text = io.NopCloser(bytes.NewReader(body)), text+" "+string(body)
	}
	for _, c := range e.Containers() {
		text = strings.ReplaceAll(text, c.ID, c.Name)
	}
	for i, b := range r.bundles {
		text = strings.ReplaceAll(text, b.anonymous, fmt.Sprint("anonymous-", i))
	}
	return text
}

func (r *cutRig) intercept(e *rig.Engine, w http.ResponseWriter, req *http.Request) bool {
	call := r.describeCall(e, req)
	at := slices.IndexFunc(r.bundles, func(b *cutBundle) bool {
		return b.step.onTarget == (e == r.target) && b.pattern.MatchString(call) && b.caught.CompareAndSwap(false, true)
	})
	if at < 0 {
		return r.refuseWrite(e, w, req)
	}
	b, answer := r.bundles[at], httptest.NewRecorder()
	defer close(b.handled)
	if b.step.answered {
		e.ServeHTTP(answer, req)
	}
	close(b.reached)
	<-b.released
	switch {
	case b.step.answered:
	case r.late:
		e.ServeHTTP(answer, req.WithContext(context.WithoutCancel(req.Context())))
	case req.Context().Err() != nil:
		return true
	default:
		return r.refuseWrite(e, w, req)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The caller may have gone.
	return true
}

func (r *cutRig) refuseWrite(e *rig.Engine, w http.ResponseWriter, req *http.Request) bool {
	refused := e == r.target && r.full.Load() && (req.Method == http.MethodPost || req.Method == http.MethodPut)
	if refused {
		http.Error(w, "write /var/lib/docker: no space left on device", http.StatusInternalServerError)
	}
	return refused
}

func (b *cutBundle) moveRequest(node string) *http.Request {
	return b.r.Request("POST /shoal/v1/containers/%s/move?node=%s", b.ran, node)
}

// holdMoves asks for the move of each bundle, and returns when all have come to their steps.
func (r *cutRig) holdMoves() {
	r.t.Helper()
	for _, b := range r.bundles {
		ctx, cancel := context.WithCancel(r.t.Context())
		client, request := r.Client, b.moveRequest("n2").WithContext(ctx)
		b.hangUp, b.answer = cancel, rig.InBackground(r.t, func() rig.Answer { return client.Send(request) })
	}
	r.t.Cleanup(r.releaseMoves)
	for _, b := range r.bundles {
		await.Equal(r.t, "the step "+b.step.name, true, func() bool { return isClosed(b.reached) })
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (r *cutRig) releaseMoves() {
	for _, b := range r.bundles {
		b.release()
	}
}

// awaitCleared waits until the store has no record of a move.
func (r *cutRig) awaitCleared() {
	r.t.Helper()
	await.Equal(r.t, "the moves", "[]", func() string { return r.Call("GET /shoal/v1/status").Get("moves") })
}

// heldBy returns the names of an engine's containers and volumes, by its own account.
func heldBy(e *rig.Engine) []string {
	names := e.Volumes()
	for _, c := range e.Containers() {
		names = append(names, c.Name)
	}
	return slices.Sorted(slices.Values(names))
}

// things returns the bundle as heldBy would.
func (b *cutBundle) things() []string {
	return slices.Sorted(slices.Values([]string{b.ran, b.idle, b.volume, b.anonymous}))
}

// awaitOnlyOn waits until a node has all of the bundle, and no other has any of it.
func (b *cutBundle) awaitOnlyOn(node string) {
	b.r.t.Helper()
	for _, e := range b.r.Engines {
		var want []string
		if e.Name() == node {
			want = b.things()
		}
		await.Equal(b.r.t, fmt.Sprintf("what %s has, after %q", e.Name(), b.step.name), fmt.Sprint(want), func() string {
			return fmt.Sprint(slices.DeleteFunc(heldBy(e), func(name string) bool {
				return !slices.ContainsFunc(b.things(), func(thing string) bool { return strings.HasPrefix(name, thing) })
			}))
		})
	}
}

// isWhole checks all that a client can tell the bundle by.
func (b *cutBundle) isWhole(node string) {
	r := b.r
	r.t.Helper()
	r.Inspect(b.ranID).Has("Name", "/"+b.ran).Has("Id", b.ranID).Has("Node.Name", node).
		Has("State.Status", "exited").Has("State.ExitCode", "3").Has("HostConfig.RestartPolicy.Name", "always")
	r.Inspect(b.idle).Has("Id", b.idleID).Has("Node.Name", node).Has("State.Status", "created")
	equal(r.t, "the logs of "+b.ran, r.Call("GET /containers/%s/logs?stdout=1", b.ran).Is(200).Stdout(), "a line\n")
	for name, files := range b.files() {
		for _, file := range files {
			equal(r.t, "a file, after "+b.step.name, r.ReadFile(name, file), name+file)
		}
	}
}

// move moves the bundle as soon as nothing is in the way.
func (b *cutBundle) move(node string) {
	b.r.t.Helper()
	await.NoError(b.r.t, func() error {
		if answer := b.r.Send(b.moveRequest(node)); answer.Status != 200 || answer.Get("..#.error") != "[]" {
			return fmt.Errorf("the move of %s: %d %s", b.ran, answer.Status, answer.Body)
		}
		return nil
	})
}

const watchInterval = 200 * time.Millisecond

// watch asks a manager again and again, and fails the test if it ever shows a thing twice or not at all.
func (r *cutRig) watch(c *rig.Client) (stop func()) {
	var ids, volumes []string
	for _, b := range r.bundles {
		ids, volumes = append(ids, b.ranID, b.idleID), append(volumes, b.volume, b.anonymous)
	}
	lists := func(path, field string, want []string) bool {
		answer := c.Call("GET %s", path)
		got := slices.Sorted(strings.FieldsSeq(words(answer.Get(field))))
		if answer.Status == 200 && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			r.t.Errorf("%s has %q, want %q", path, got, want)
			return false
		}
		return true
	}
	finds := func(ref, id string) bool {
		answer := c.Call("GET /containers/%s/json", ref)
		if answer.Status == 200 && answer.Get("Id") != id || answer.Status/100 == 4 {
			r.t.Errorf("the inspect of %s, which is %.12s: %d %.200s", ref, id, answer.Status, answer.Body)
			return false
		}
		return true
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		for pace.Pause(ctx, watchInterval) && lists("/containers/json?all=1", "#.Id", ids) &&
			lists("/volumes", "Volumes.#.Name", volumes) {
		}
	})
	watching.Go(func() {
		for i, well := 0, true; well && pace.Pause(ctx, watchInterval); i++ {
			b := r.bundles[i%len(r.bundles)]
			well = finds(b.ran, b.ranID) && finds(b.idleID, b.idleID)
		}
	})
	stop = func() {
		cancel()
		watching.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

// announced returns how often each thing was said to have moved since a time, and the other events of containers and
// volumes.
func (r *cutRig) announced(since time.Time) (moves map[string]int, others []string) {
	moves = map[string]int{}
	for _, event := range r.History(since) {
		switch name := event.Actor.Attributes["name"]; {
		case event.Type == "swarm" && strings.HasSuffix(string(event.Action), "_move"):
			moves[name]++
		case event.Type == events.ContainerEventType || event.Type == events.VolumeEventType:
			others = append(others, fmt.Sprintf("%s %s %s %.12s", event.Type, event.Action, name, event.Actor.ID))
		}
	}
	return moves, others
}
