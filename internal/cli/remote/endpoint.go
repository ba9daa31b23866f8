package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/cli/cli/connhelper"
)

// endpoint is where docker would go.
type endpoint struct {
	host   string
	source string    // what chose the host, for errors
	tls    *tlsFiles // nil without TLS
}

func (e endpoint) String() string { return fmt.Sprintf("%s (%s)", e.host, e.source) }

// route returns the URL under which the endpoint's paths lie, and the way there.
func (e endpoint) route() (url.URL, *http.Transport, error) {
	// A command makes few calls, and so need not look after idle connections.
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
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: f.skipVerify}

	caPath := filepath.Join(f.dir, "ca.pem")
	switch ca, err := os.ReadFile(caPath); {
	case err == nil:
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caPath)
		}
	case f.needCA || !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}

	switch cert, err := tls.LoadX509KeyPair(filepath.Join(f.dir, "cert.pem"), filepath.Join(f.dir, "key.pem")); {
	case err == nil:
		config.Certificates = []tls.Certificate{cert}
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the client certificate in %s: %w", f.dir, err)
	}
	return config, nil
}
