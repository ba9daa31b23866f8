package api_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/api"
	"github.com/shoal-cluster/shoal/cluster"
)

// serve answers r from a cluster that does not run, which will do for routes that need no engine.
func serve(options api.Options, r *http.Request) *httptest.ResponseRecorder {
	log := logrus.New()
	log.SetOutput(io.Discard)
	options.Log = log
	answer := httptest.NewRecorder()
	api.NewHandler(cluster.New(cluster.Config{Log: log}), options).ServeHTTP(answer, r)
	return answer
}

func call(method, path string) *httptest.ResponseRecorder {
	return serve(api.Options{Version: "1.2.3"}, httptest.NewRequest(method, path, nil))
}

func message(answer *httptest.ResponseRecorder) string {
	return gjson.Get(answer.Body.String(), "message").Str
}

func TestVersionRange(t *testing.T) {
	tooOld := func(version string) string {
		return "client version " + version + " is too old. Minimum supported API version is 1.40, please upgrade your client to a newer version"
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

func TestVersionRouteStatesTheRangeAndThatThisIsACluster(t *testing.T) {
	got := gjson.Get(call(http.MethodGet, "/version").Body.String(), "[MinAPIVersion,ApiVersion,Version]").Raw
	if want := `["1.40","1.51","swarm/1.2.3"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWrongMethodIsAnEnginesJSONNotFound(t *testing.T) {
	answer := call(http.MethodDelete, "/_ping")
	if answer.Code != http.StatusNotFound || answer.Header().Get("Content-Type") != "application/json" || message(answer) != "page not found" {
		t.Errorf("got %d, %v, %s", answer.Code, answer.Header(), answer.Body)
	}
}
