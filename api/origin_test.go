package api

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Where a request claims to have arrived. Nothing listens there.
var (
	loopback   = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 2375}
	loopback6  = &net.TCPAddr{IP: net.IPv6loopback, Port: 2375}
	lan        = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 2375}
	unixSocket = &net.UnixAddr{Name: "shoal.sock"}
)

type headers = map[string]string

func ping(local net.Addr, host string, header headers) *http.Request {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, local)
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/_ping", nil)
	r.Host = host
	for key, value := range header {
		r.Header.Set(key, value)
	}
	return r
}

// expectAdmission checks what happens to r by default, and that --cors admits it.
func expectAdmission(t *testing.T, r *http.Request, admitted bool) {
	t.Helper()
	answer := respond(Options{}, r)
	switch {
	case admitted && answer.Code != http.StatusOK:
		t.Errorf("got %d %q, want it admitted", answer.Code, message(answer))
	case !admitted && (answer.Code != http.StatusForbidden || !strings.Contains(message(answer), "--cors")):
		t.Errorf("got %d %q, want a 403 that names --cors", answer.Code, message(answer))
	}
	if got := answer.Header().Get("Access-Control-Allow-Origin"); got != "" {
		t.Errorf("without --cors, pages of origin %q may read the answer", got)
	}
	answer = respond(Options{CORS: true}, r)
	if origin := answer.Header().Get("Access-Control-Allow-Origin"); answer.Code != http.StatusOK || origin != "*" {
		t.Errorf("with --cors, got %d for origin %q, want 200 for any", answer.Code, origin)
	}
}

func TestWebPagesAreRefused(t *testing.T) {
	const own = "192.0.2.1:2375"
	webSocketFrom := func(origin string) headers { return headers{"Origin": origin, "Upgrade": "WebSocket"} }
	for _, tc := range []struct {
		name, host string
		header     headers
		admitted   bool
	}{
		{"the docker CLI", own, nil, true},
		{"the address bar", own, headers{"Sec-Fetch-Site": "none"}, true},
		{"a page's script or form", own, headers{"Origin": "https://page.example"}, false},
		{"a sandboxed page", own, headers{"Origin": "null"}, false},
		{"a page's image, which has no origin", own, headers{"Sec-Fetch-Site": "cross-site"}, false},
		{"a page on another port", own, headers{"Sec-Fetch-Site": "same-site"}, false},
		{"a page of the API's own origin", own, headers{"Origin": "http://" + own}, false},

		{"a WebSocket library", own, webSocketFrom("http://" + own), true},
		{"a WebSocket library on localhost", "localhost", webSocketFrom("http://localhost"), true},
		{"a page's WebSocket", own, webSocketFrom("https://page.example"), false},
		{"the WebSocket of a page on another port", own, webSocketFrom("http://192.0.2.1:8080"), false},
		{"a rebound page's WebSocket", "page.example:2375", webSocketFrom("http://page.example:2375"), false},
		{"a WebSocket with a malformed origin", own, webSocketFrom("http://[" + own), false},
	} {
		t.Run(tc.name, func(t *testing.T) { expectAdmission(t, ping(lan, tc.host, tc.header), tc.admitted) })
	}
}

func TestOnLoopbackADomainGivesARebindingPageAway(t *testing.T) {
	for host, admitted := range map[string]bool{
		"127.0.0.1:2375":            true,
		"[::1]:2375":                true,
		"localhost:2375":            true,
		"docker":                    true,
		"api.moby.localhost":        true,
		"host.docker.internal:2375": true,

		"page.example":                 false,
		"page.example:2375":            false,
		"page.example.:2375":           false,
		"localhost.page.example":       false,
		"127.0.0.1.page.example":       false,
		"page.notlocalhost":            false,
		"docker.internal.page.example": false,
	} {
		t.Run(host, func(t *testing.T) {
			expectAdmission(t, ping(loopback, host, nil), admitted)
			expectAdmission(t, ping(loopback6, host, nil), admitted)
		})
	}
}

func TestElsewhereTheManagerMayGoByADomain(t *testing.T) {
	const host = "manager.example:2375"
	overTLS := ping(loopback, host, nil)
	overTLS.TLS = &tls.ConnectionState{}
	for name, r := range map[string]*http.Request{
		"on the network": ping(lan, host, nil), "on a unix socket": ping(unixSocket, host, nil), "over TLS": overTLS,
	} {
		t.Run(name, func(t *testing.T) { expectAdmission(t, r, true) })
	}
}

func TestPreflightSucceedsOnlyWithCORS(t *testing.T) {
	r := httptest.NewRequest(http.MethodOptions, "/v1.44/containers/web", nil)
	r.Header.Set("Origin", "https://page.example")
	if answer := respond(Options{}, r); answer.Code != http.StatusForbidden {
		t.Errorf("without --cors, got %d, want 403", answer.Code)
	}
	answer := respond(Options{CORS: true}, r)
	methods := answer.Header().Get("Access-Control-Allow-Methods")
	allowed := answer.Header().Get("Access-Control-Allow-Headers")
	if answer.Code != http.StatusOK || !strings.Contains(methods, http.MethodDelete) ||
		!strings.Contains(allowed, "Content-Type") {
		t.Errorf("with --cors, got %d with methods %q and headers %q", answer.Code, methods, allowed)
	}
}
