package extender_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
)

// A fakeExtender answers by verb, and notes what it was asked.
type fakeExtender struct {
	*httptest.Server
	filter, prioritize answer

	mu    sync.Mutex
	calls []string // as in "filter n1 n2"
	body  string   // of the last call
}

// An answer is given the names of the nodes on offer.
type answer func(w http.ResponseWriter, r *http.Request, offered []string)

func newFakeExtender(t *testing.T, filter, prioritize answer) *fakeExtender {
	f := &fakeExtender{filter: filter, prioritize: prioritize}
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	return f
}

func (f *fakeExtender) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var args struct {
		Nodes struct {
			Items []struct{ Metadata struct{ Name string } }
		}
		NodeNames []string
	}
	if json.Unmarshal(body, &args) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	offered := args.NodeNames
	for _, n := range args.Nodes.Items {
		offered = append(offered, n.Metadata.Name)
	}

	verb := path.Base(r.URL.Path)
	f.mu.Lock()
	f.calls, f.body = append(f.calls, verb+" "+strings.Join(offered, " ")), string(body)
	f.mu.Unlock()
	if verb == "filter" {
		f.filter(w, r, offered)
	} else {
		f.prioritize(w, r, offered)
	}
}

// settings has the verbs that f answers.
func (f *fakeExtender) settings() extender.Config {
	e := extender.Config{URLPrefix: f.URL}
	if f.filter != nil {
		e.FilterVerb = "filter"
	}
	if f.prioritize != nil {
		e.PrioritizeVerb = "prioritize"
	}
	return e
}

func (f *fakeExtender) name() string { return "extender " + f.Listener.Addr().String() }

func (f *fakeExtender) lastBody() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.body
}

func (f *fakeExtender) checkCalls(t *testing.T, want ...string) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.calls, want) {
		t.Errorf("the calls were %q, want %q", f.calls, want)
	}
}

func says(body string) answer {
	return func(w http.ResponseWriter, _ *http.Request, _ []string) { w.Write([]byte(body)) }
}

// refusing passes the nodes for which reason returns "".
func refusing(reason func(name string) string) answer {
	return func(w http.ResponseWriter, r *http.Request, offered []string) {
		passed, failed := []string{}, map[string]string{}
		for _, name := range offered {
			if why := reason(name); why != "" {
				failed[name] = why
			} else {
				passed = append(passed, name)
			}
		}
		body, _ := json.Marshal(map[string]any{"NodeNames": passed, "FailedNodes": failed})
		says(string(body))(w, r, offered)
	}
}

func passingAllBut(names ...string) answer {
	return refusing(func(name string) string {
		if slices.Contains(names, name) {
			return "busy"
		}
		return ""
	})
}

func hangs(_ http.ResponseWriter, r *http.Request, _ []string) { <-r.Context().Done() }

func extendedBy(t *testing.T, extenders ...extender.Config) *scheduler.Scheduler {
	t.Helper()
	return newScheduler(t, scheduler.Config{Extenders: extenders})
}
