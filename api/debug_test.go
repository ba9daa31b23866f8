package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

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
		s, answer := idleServer(), httptest.NewRecorder()
		s.Debug = tc.debug
		s.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/debug/pprof/"+tc.path, nil))
		if answer.Code != tc.status || !strings.Contains(answer.Body.String(), tc.want) {
			t.Errorf("%+v: got %d %.200s", tc, answer.Code, answer.Body)
		}
	}
}
