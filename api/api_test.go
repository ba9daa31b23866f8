package api

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/store"
)

// idleServer returns the API of a cluster that does not run, which is enough for routes that need no engine.
func idleServer(options Options) *server {
	if options.Log == nil {
		options.Log, _ = logtest.NewNullLogger()
	}
	s := NewHandler(cluster.New(cluster.Config{Store: &store.Store{}, Log: options.Log}), options).(*server)
	s.leadership = &fakeLeadership{self: true}
	return s
}

func respond(options Options, r *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	idleServer(options).ServeHTTP(answer, r)
	return answer
}

func call(method, path string) *httptest.ResponseRecorder {
	return respond(Options{Version: "1.2.3"}, httptest.NewRequest(method, path, nil))
}

func message(answer *httptest.ResponseRecorder) string {
	return gjson.Get(answer.Body.String(), "message").Str
}

func TestVersionRange(t *testing.T) {
	tooOld := func(version string) string {
		return "client version " + version + " is too old. Minimum supported API version is 1.40, " +
			"please upgrade your client to a newer version"
	}
	tooNew := func(version string) string {
		return "client version " + version + " is too new. Maximum supported API version is 1.51"
	}
	for _, tc := range []struct {
		path    string
		status  int
		message string
	}{
		{"/_ping", http.StatusOK, ""},
		{"/v1.40/_ping", http.StatusOK, ""},
		{"/v1.51/_ping", http.StatusOK, ""},
		{"/v1.39/_ping", http.StatusBadRequest, tooOld("1.39")},
		{"/v1.52/_ping", http.StatusBadRequest, tooNew("1.52")},
		{"/v2/_ping", http.StatusBadRequest, tooNew("2")},
		// As text or as fractions, these two would be in range.
		{"/v1.5/_ping", http.StatusBadRequest, tooOld("1.5")},
		{"/v1.400/_ping", http.StatusBadRequest, tooNew("1.400")},
		{"/vnext/_ping", http.StatusNotFound, "page not found"},
		{"/v1.44/v1.44/_ping", http.StatusNotFound, "page not found"},
		{"/v1.44//_ping", http.StatusNotFound, "page not found"}, // and no redirect, which would turn a POST into a GET
	} {
		answer := call(http.MethodGet, tc.path)
		if answer.Code != tc.status || message(answer) != tc.message {
			t.Errorf("%s: got %d %q, want %d %q", tc.path, answer.Code, message(answer), tc.status, tc.message)
		}
		// A client that was refused learns from this what to ask for instead.
		if got := answer.Header().Get("Api-Version"); got != "1.51" {
			t.Errorf("%s: Api-Version is %q, want 1.51", tc.path, got)
		}
	}
}

func TestForwardedRequestMayHaveAnyVersionThatAManagerCanServe(t *testing.T) {
	for version, want := range map[string]int{"1.23": 400, "1.24": 200, "1.55": 200, "1.56": 400} {
		r := httptest.NewRequest(http.MethodGet, "/v"+version+"/_ping", nil)
		replica := access.Caller{Role: access.Admin, Listener: access.PeerPort, Hops: 1}
		if got := respond(Options{}, access.WithCaller(r, replica)).Code; got != want {
			t.Errorf("at %s the status is %d, want %d", version, got, want)
		}
	}
}

func TestVersionRouteStatesTheRangeAndThatThisIsACluster(t *testing.T) {
	const fields = "[MinAPIVersion,ApiVersion,Version,Components.#.Name,Components.1.Version]"
	got := gjson.Get(call(http.MethodGet, "/version").Body.String(), fields).Raw
	if want := `["1.40","1.51","28.3.0",["Engine","Shoal"],"1.2.3"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWrongMethodIsAnEnginesJSONNotFound(t *testing.T) {
	answer := call(http.MethodDelete, "/_ping")
	isJSON := answer.Header().Get("Content-Type") == "application/json"
	if answer.Code != http.StatusNotFound || !isJSON || message(answer) != "page not found" {
		t.Errorf("got %d, %v, %s", answer.Code, answer.Header(), answer.Body)
	}
}

func TestProfilesAreServedOnlyWithDebug(t *testing.T) {
	for _, tc := range []struct {
		debug      bool
		path, want string
		status     int
	}{
		{false, "goroutine?debug=1", "start the manager with --debug", http.StatusNotFound},
		{true, "goroutine?debug=1", "goroutine profile", http.StatusOK},
		{true, "", "Types of profiles", http.StatusOK},
		{true, "cmdline", "Unknown profile", http.StatusNotFound}, // it may hold a token
	} {
		answer := respond(Options{Debug: tc.debug}, httptest.NewRequest(http.MethodGet, "/debug/pprof/"+tc.path, nil))
		if answer.Code != tc.status || !strings.Contains(answer.Body.String(), tc.want) {
			t.Errorf("%+v: got %d %.200s", tc, answer.Code, answer.Body)
		}
	}
}

func TestCallerSaysOnWhichMachineTheClientRuns(t *testing.T) {
	for _, tc := range []struct {
		local      net.Addr
		from, want string
	}{
		{unixSocket, "@", "m1"},
		{loopback, "127.0.0.1:9", "m1"},
		{lan, "192.0.2.1:9", "m1"},
		{lan, "192.0.2.2:9", "remote"},
	} {
		r := ping(tc.local, "docker", headers{"Shoal-Client-Machine": "m2"}) // Only a manager may say that.
		r.RemoteAddr = tc.from
		if got := idleServer(Options{}).identify(r); got.Machine != tc.want || got.Role != access.Admin || got.Forwarded() {
			t.Errorf("from %s to %s: got %+v, want an admin on %s", tc.from, tc.local, got, tc.want)
		}
	}
}
