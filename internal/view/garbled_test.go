package view_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func TestEventWithEnormousLabelsArrivesWithoutThem(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		body := fmt.Sprintf(`{"Image":"busybox","Cmd":["top"],"Labels":{"a":%q}}`, strings.Repeat("x", 1<<20))
		r.directly("POST", "/containers/create?name=web", body)
		catchUp()
		expect(t, "events", r.owner.heard(), []heard{{"create web", states{"web": "created"}}})
	})
}

func TestMovedNetworkWithAMalformedIDSpoilsNoListEntry(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(`/networks$`, func(string) string {
			return fmt.Sprintf(`[{"Name":"net","Id":":","Labels":{%q:%q}}]`, label.NetworkID, strings.Repeat("a", 64))
		})
		must(t, r.Mirror.RefreshResources(t.Context(), engine.Network))
		r.create("web")
		catchUp()
		if entry := r.container("web").AppendSummary(nil, viewAt(time.Now())); !json.Valid(entry) {
			t.Errorf("the entry is %s", entry)
		}
	})
}

func TestTimeThatNoClockShowsIsDropped(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(`/containers/`, func(answer string) string {
			if strings.HasPrefix(answer, "[") {
				return strings.Replace(answer, `"Created":`, `"Created":9999`, 1)
			}
			return "{}"
		})
		r.create("web")
		catchUp()
		expect(t, "the time", r.container("web").Created, time.Time{})
		expect(t, "its having been inspected", r.container("web").Inspected(), false)
	})
}

func TestLargeAnswersAreReadOneAtATime(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		var sent atomic.Int64
		stalling := &wire{accepted: make(chan net.Conn), closed: make(chan struct{})}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if !strings.HasSuffix(request.URL.Path, "/large") {
				r.sim.ServeHTTP(w, request)
			} else if _, err := w.Write(make([]byte, 2<<20)); err == nil {
				sent.Add(1)
				<-request.Context().Done()
			}
		})}
		go func() { _ = server.Serve(stalling) }()
		defer server.Close()
		r.Watcher.Found(engine.Endpoint{Addr: "192.0.2.1:2375", Dial: stalling.dial})
		r.awaitState(view.Healthy)
		for range 3 {
			inBackground(func() error {
				_, err := r.Fetch(t.Context(), engine.Call{Path: "/large"})
				return err
			})
		}
		advance(time.Minute)
		expect(t, "the answers that were taken in", sent.Load(), 1)
		expect(t, "the health", r.Status().Health, 100)
	})
}
