package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestRebalanceIsNotAppliedByAVariable(t *testing.T) {
	host, _ := explainer(t, http.StatusOK, `[{"container":"web","from":"n1","to":"n2"}]`)
	t.Setenv("SHOAL_HOST", host)
	t.Setenv("SHOAL_APPLY", "true")
	if out := succeed(t, "rebalance"); !strings.Contains(out, "Nothing has moved") {
		t.Errorf("printed %q, want only the plan", out)
	}
}

func TestClientCommandsShowNoControlCharacters(t *testing.T) {
	for _, test := range []struct {
		line   string
		status int
		answer string
	}{
		{"status", http.StatusOK, `{"nodes":[{"error":"\u001b[2J"}],"held":[{"reason":"\u001b[2J"}]}`},
		{"status", http.StatusServiceUnavailable, `{"message":"\u001b[2J"}`},
		{"adopt web", http.StatusOK, `{"warnings":["\u001b[2J"]}`},
		{"adopt web", http.StatusConflict, `{"message":"\u001b[2J"}`},
		{"rebalance", http.StatusOK, `[{"to":"\u001b[2J"}]`},
	} {
		host, _ := explainer(t, test.status, test.answer)
		var out strings.Builder
		Run(t.Context(), append(strings.Fields(test.line), "-H", host), &out, &out)
		if got := out.String(); strings.Contains(got, "\x1b") || !strings.Contains(got, `\u001b[2J`) {
			t.Errorf("%s printed %q", test.line, got)
		}
	}
}

func TestWarmPullsAnImageThatNoNodeHas(t *testing.T) {
	var pulled atomic.Bool
	routes := http.NewServeMux()
	routes.HandleFunc("GET /_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Server", "Shoal/1") })
	routes.HandleFunc("POST /images/create", func(w http.ResponseWriter, r *http.Request) {
		pulled.Store(true)
		fmt.Fprintf(w, `{"status":"pulled %s"}`, r.FormValue("fromImage"))
	})
	routes.HandleFunc("POST /shoal/v1/images/warm", func(w http.ResponseWriter, r *http.Request) {
		if !pulled.Load() {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"status":"warmed %s"}`, r.FormValue("constraint"))
	})
	manager := httptest.NewServer(routes)
	defer manager.Close()

	got := succeed(t, "image", "warm", "app", "--constraint", "zone==eu", "-H", manager.Listener.Addr().String())
	if want := "pulled docker.io/library/app:latest\nwarmed zone==eu"; got != want {
		t.Errorf("printed %q, want %q", got, want)
	}
}
