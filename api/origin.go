package api

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// checkOrigin keeps out web pages, which can reach a port on loopback or on the
// local network from any site that the user visits.
func checkOrigin(w http.ResponseWriter, r *request, cors bool) error {
	if r.caller.Forwarded() { // The manager that the client called has checked.
		return nil
	}
	if cors {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		return nil
	}
	if fromWebPage(r) {
		return fault.Forbidden("requests from web pages are refused: start the manager with --cors to allow them")
	}
	if isDNSRebinding(r) {
		return fault.Forbidden("a request for host %q on a loopback port may come from a web page: "+
			"use localhost or an IP address, or start the manager with --cors", r.Host)
	}
	return nil
}

func fromWebPage(r *request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" { // "none" means that the user typed the URL.
		return true
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	// WebSocket libraries send an Origin too, and by default the server's own.
	parsed, err := url.Parse(origin)
	ownOrigin := err == nil && parsed.Host == r.Host && !isDomain(r.Host)
	return !ownOrigin || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// isDNSRebinding detects a page whose domain has been pointed at loopback. The browser then takes
// its requests to be of the same origin, so they can be recognised only by their Host.
func isDNSRebinding(r *request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback() && r.TLS == nil && isDomain(r.Host)
}

// isDomain reports whether host is a name that somebody could have registered.
func isDomain(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if _, err := netip.ParseAddr(name); err == nil {
		return false
	}
	return strings.Contains(name, ".") && !strings.HasSuffix(name, ".localhost") && !strings.HasSuffix(name, ".internal")
}
