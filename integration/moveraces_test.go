package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// stall holds up an engine's calls whose method and path have the given text, and says when the first has come.
func (r followRig) stall(e *rig.Engine, text string) (reached <-chan struct{}, resume func()) {
	first, resumed := make(chan struct{}), make(chan struct{})
	arrive, resume := sync.OnceFunc(func() { close(first) }), sync.OnceFunc(func() { close(resumed) })
	e.Intercept(func(_ http.ResponseWriter, call *http.Request) bool {
		if strings.Contains(call.Method+" "+call.URL.Path, text) {
			arrive()
			select {
			case <-resumed:
			case <-r.t.Context().Done():
			}
		}
		return false
	})
	return first, resume
}

// meanwhile sends a request that may have to wait. It returns once a few other requests have come and gone, by when
// that one has very likely reached what it waits for. The tests hold either way.
func (r followRig) meanwhile(format string, args ...any) (answer func() rig.Answer) {
	answer = rig.InBackground(r.t, func() rig.Answer { return r.Call(format, args...) })
	for range 20 {
		r.Call("GET /containers/json").Is(200)
	}
	return answer
}

const (
	createWithAnonymousVolume = `POST /containers/create?name=job {"Image":"busybox","Cmd":["true"],` +
		`"Env":["constraint:node==~n1"],"Volumes":{"/a":{}},"HostConfig":{"NetworkMode":"net","AutoRemove":%t}}`
	createOnNetworkAt = `POST /containers/create {"Image":"busybox","Env":["constraint:node==%s"],` +
		`"HostConfig":{"NetworkMode":"net"}}`
)

func TestRequestsThatMeetAMove(t *testing.T) {
	t.Parallel()
	followCases(t, 2, map[string]func(followRig){
		"a create follows the container that it names": func(r followRig) {
			r.put("n1", "db", "-v data:/d")
			r.stall(r.Engines[0], "DELETE") // The original stays, hidden.
			copying, resume := r.stall(r.Engines[1], "/containers/create")
			moved := r.meanwhile("POST /shoal/v1/containers/db/move?node=n2")
			<-copying
			created := r.meanwhile(`POST /containers/create?name=user {"Image":"busybox","HostConfig":{"VolumesFrom":["db"]}}`)
			resume()
			moved().Is(200)
			created().Is(201)
			r.isOn("n2", "db", "user")
		},
		"a container with --rm ends before the start that moved it has": func(r followRig) {
			r.Call(createWithAnonymousVolume, true).Is(201)
			r.network("n2/net")
			e := r.Engines[1]
			e.Intercept(func(w http.ResponseWriter, call *http.Request) bool {
				if !strings.HasSuffix(call.URL.Path, "/start") {
					return false
				}
				e.ServeHTTP(w, call)
				await.Equal(r.t, "containers on n2", 0, func() int { return r.Holdings()[1] })
				return true
			})
			r.start("job").Is(204)
			r.hasMoved(1)
			await.Equal(r.t, "volumes on n2", 0, func() int { return len(e.Volumes()) })
		},
		"rm -v ends while a move waits for it": func(r followRig) {
			r.network("net")
			r.Call(createWithAnonymousVolume, false).Is(201)
			r.put("n1", "other", "--network net")
			r.Call("POST /shoal/v1/containers/job/move?node=n2").Is(200)
			removing, resume := r.stall(r.Engines[1], "DELETE")
			removed := r.meanwhile("DELETE /containers/job?v=1")
			<-removing
			created := r.meanwhile(createOnNetworkAt, "n1")
			resume()
			removed().Is(204)
			created().Is(201)
			r.Call("GET /volumes").Has("Volumes.#", "0")
		},
		"an attach gives its input to a container that has started meanwhile": func(r followRig) {
			r.put("n1", "cat", "-i busybox cat")
			attaching, resume := r.stall(r.Engines[0], "/attach")
			stream := rig.InBackground(r.t, func() *rig.RawStream {
				return r.Hijack(true, "POST /containers/cat/attach?stream=1&stdin=1&stdout=1")
			})
			<-attaching
			r.start("cat").Is(204)
			resume()
			equal(r.t, "whether it answers", strings.Contains(stream().Converse("hello").Body, "hello"), true)
		},
		"a move that waits for a slow export lets others pass": func(r followRig) {
			r.network("net")
			r.ran("n1", "large", "--network net")
			r.put("n1", "other", "--network net")
			exporting, resume := r.stall(r.Engines[0], "/export")
			exported := r.meanwhile("GET /containers/large/export")
			<-exporting
			created := r.meanwhile(createOnNetworkAt, "n2")
			r.Call("GET /containers/other/changes").Is(200)
			resume()
			exported().Is(200)
			created().Is(201)
			r.isOn("n2", "large", "other")
		},
	})
}

func TestAClientThatDoesNotReadHoldsUpNoFailover(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	c.Run("--name web %s", movableOnN1)
	clogged := make(chan struct{})
	c.Engines[0].Intercept(func(w http.ResponseWriter, call *http.Request) bool {
		if !strings.HasSuffix(call.URL.Path, "/export") {
			return false
		}
		defer close(clogged)
		for chunk := make([]byte, 1<<20); ; { // A write times out once every buffer on the way is full.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
			if _, err := w.Write(chunk); err != nil {
				return true
			}
		}
	})
	export := c.Open("GET /containers/web/export")
	defer export.Close()
	<-clogged
	c.TakeDown(c.Engines[0])
	c.awaitOn("web", "n2", "running")
}

func TestAStartWhoseMoveMayHaveSwitchedRunsNeitherContainer(t *testing.T) {
	t.Parallel()
	r := followRig{rig.NewManagedCluster(t, 3, 2), t}
	primary, replicas := r.Roles()
	r.Client = primary.Client
	r.ran("n1", "job", "-m 6g")
	r.WriteFile("job", "/note", "kept")
	r.run("n1", "other", "-m 6g")
	carrying, resume := r.stall(r.Engines[1], "/archive")
	started := r.meanwhile("POST /containers/job/start")
	<-carrying
	for _, m := range replicas {
		m.Stop()
	}
	resume()
	answer := started()
	equal(t, "whether the start failed: "+answer.Body, answer.Status >= http.StatusInternalServerError, true)
	equal(t, "what n1 has", contents(r.Engines[0]), "job:exited other:running")
	equal(t, "whether the copy runs", strings.Contains(contents(r.Engines[1]), "running"), false)
}

func TestTheNextPrimaryHasNoEventOfAMovesOwnCalls(t *testing.T) {
	t.Parallel()
	r := followRig{rig.NewManagedCluster(t, 3, 2), t}
	primary, replicas := r.Roles()
	r.Client = primary.Client
	r.ran("n1", "web", "--restart always")
	began := time.Now()
	r.Call("POST /shoal/v1/containers/web/move?node=n2").Is(200)
	r.isOn("n2", "web")
	primary.Stop()
	next := -1
	await.Equal(t, "a new primary", true, func() bool {
		next = slices.IndexFunc(replicas, func(m *rig.Manager) bool { return m.Status("Role") == rig.Primary })
		return next >= 0
	})
	equal(t, "updates", len(replicas[next].History(began, "event=update")), 0)
}

func TestACreateThatAnEngineRejectsMovesNothing(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 2)
	r.fill("n1", "data", 1)
	r.Engines[0].Intercept(func(w http.ResponseWriter, call *http.Request) bool {
		rejects := strings.HasSuffix(call.URL.Path, "/containers/create")
		if rejects {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, `{"message":"invalid --security-opt"}`)
		}
		return rejects
	})
	r.refuses(r.TryCreate("-v data:/d"), 500, "invalid --security-opt")
}

func TestANodeGainsNothingByWhatItSaysOfAContainer(t *testing.T) {
	t.Parallel()
	const binds = `"Binds":["own:/own"]`
	lying := func(old, lie, refusal string) func(followRig) {
		return func(r followRig) {
			r.fill("n2", "secret", 1)
			r.put("n1", "spy", "-v own:/own")
			r.run("n2", "anchor", "-v held:/held")
			r.Engines[0].Distort(simengine.ContainerInspect, strings.NewReplacer(old, lie).Replace)
			answer := r.TryCreate("-v own:/own -v held:/held")
			equal(r.t, "whether "+answer.Body+" has the cause", strings.Contains(answer.Body, refusal), true)
			r.hasMoved(0)
		}
	}
	followCases(t, 2, map[string]func(followRig){
		"a volume":    lying(binds, `"Binds":["own:/own","secret:/s"]`, "asks for volume secret"),
		"a bind":      lying(binds, `"Binds":["own:/own","/:/host"]`, "has other access to its host"),
		"a namespace": lying(`"PidMode":""`, `"PidMode":"container:anchor"`, "asks for container anchor"),
		"no SELinux":  lying(`"SecurityOpt":null`, `"SecurityOpt":["label=disable"]`, "has other access to its host"),
	})
}

func TestBindsFromAnotherContainerDoNotKeepOneInPlace(t *testing.T) {
	t.Parallel()
	r, folder := newFollowRig(t, 2), filepath.Join(t.TempDir(), "config")
	rig.Check(t, os.Mkdir(folder, 0o700))
	r.put("n1", "lender", "-v "+folder+":/config")
	r.put("n1", "borrower", "--volumes-from lender:ro")
	r.isOn("n2", r.Create("--link borrower -e constraint:node==n2"), "borrower")
}
