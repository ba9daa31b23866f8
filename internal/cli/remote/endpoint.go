package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/tlsconfig"
)

// An endpoint is the address that docker would connect to.
type endpoint struct {
	host   string
	source string    // what chose the host, for errors
	tls    *tlsFiles // nil without TLS
}

func (e endpoint) String() string { return fmt.Sprintf("%s (%s)", e.host, e.source) }

// route returns the base URL of the endpoint, and a transport that reaches it.
//
// The API client that docker/cli builds from an endpoint does not serve here. It has no method for Shoal's own
// paths and hides its transport, and the raw dialer that it does offer ignores HTTP_PROXY.
func (e endpoint) route() (url.URL, *http.Transport, error) {
	// A command makes few calls, so it is simplest to leave no idle connections open.
	transport := &http.Transport{DisableKeepAlives: true}
	scheme, address, hasScheme := strings.Cut(e.host, "://")
	if !hasScheme {
		scheme, address = "tcp", e.host
	}
	switch scheme {
	case "unix":
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address)
		}
		return url.URL{Scheme: "http", Host: "docker"}, transport, nil
	case "tcp":
		transport.Proxy = http.ProxyFromEnvironment
		if e.tls == nil {
			return url.URL{Scheme: "http", Host: withDefaults(address, "2375")}, transport, nil
		}
		var err error
		transport.TLSClientConfig, err = e.tls.load()
		return url.URL{Scheme: "https", Host: withDefaults(address, "2376")}, transport, err
	case "ssh":
		helper, err := connhelper.GetConnectionHelper(e.host)
		if err != nil {
			return url.URL{}, nil, err
		}
		// Each connection is a login, which is slow and may ask for a password.
		transport.DialContext, transport.DisableKeepAlives = helper.Dialer, false
		return url.URL{Scheme: "http", Host: "docker"}, transport, nil
	}
	return url.URL{}, nil, errors.New("a host must begin with unix://, tcp:// or ssh://")
}

// withDefaults adds a missing host or port. opts.ParseTCPAddr refuses an IPv6 address that has no port.
func withDefaults(address, port string) string {
	given := url.URL{Host: strings.TrimSuffix(address, "/")}
	return net.JoinHostPort(cmp.Or(given.Hostname(), "localhost"), cmp.Or(given.Port(), port))
}

// tlsFiles is a folder that may hold ca.pem, and cert.pem with key.pem.
type tlsFiles struct {
	dir string
	// needCA forbids falling back on the system's authorities.
	needCA     bool
	skipVerify bool
}

func (f *tlsFiles) load() (*tls.Config, error) {
	options := tlsconfig.Options{InsecureSkipVerify: f.skipVerify, ExclusiveRootPools: true}
	if ca := filepath.Join(f.dir, "ca.pem"); f.needCA || !isMissing(ca) {
		options.CAFile = ca
	}
	cert, key := filepath.Join(f.dir, "cert.pem"), filepath.Join(f.dir, "key.pem")
	if !isMissing(cert) && !isMissing(key) {
		options.CertFile, options.KeyFile = cert, key
	}
	return tlsconfig.Client(options)
}
