// Package remote finds a manager as the docker CLI finds an engine, and calls it.
//
// It reads docker's variables and contexts, and writes nothing. It reaches unix
// sockets, TCP with or without TLS, and ssh:// hosts.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/containerd/errdefs/pkg/errhttp"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	pingTimeout  = 20 * time.Second
	maxErrorSize = 64 << 10
)

// Manager is a client of one manager. It is safe for concurrent use.
type Manager struct {
	endpoint  endpoint
	base      url.URL
	transport *http.Transport
}

// Connect returns the manager at host or, if that is empty, the one that docker
// would talk to. It fails if what answers there is not a manager.
func Connect(ctx context.Context, host string) (*Manager, error) { return ConnectOr(ctx, host, "") }

// ConnectOr is Connect with a fallback. If no flag, variable or context names a host, and the given socket exists,
// it connects to that socket instead of the local engine's.
func ConnectOr(ctx context.Context, host, socket string) (*Manager, error) {
	found, err := find(host)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(socket); err == nil && found.source == defaultSource {
		found = endpoint{host: "unix://" + socket, source: "this machine's manager"}
	}
	m := &Manager{endpoint: found}
	if m.base, m.transport, err = found.route(); err != nil {
		return nil, fmt.Errorf("%s: %w", found, err)
	}
	return m, m.ping(ctx)
}

func (m *Manager) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, pingTimeout, fmt.Errorf("no answer within %s", pingTimeout))
	defer cancel()
	resp, err := m.send(ctx, http.MethodGet, "/_ping", nil, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	const wayOut = "name a manager with -H, DOCKER_HOST or a docker context"
	switch {
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s answers %s: %w", m.endpoint, resp.Status, errorOf(resp))
	case strings.HasPrefix(resp.Header.Get("Server"), "Shoal/"):
		return nil
	case resp.Header.Get("Api-Version") != "":
		return fmt.Errorf("%s is a plain Docker engine, not a Shoal manager: %s", m.endpoint, wayOut)
	}
	return fmt.Errorf("%s is not a Shoal manager: %s", m.endpoint, wayOut)
}

// Call sends doc as JSON, unless it is nil, and returns the body of the manager's answer as a stream.
// An error status becomes an error that has the manager's message and a class from errdefs.
func (m *Manager) Call(ctx context.Context, method, path string, query url.Values, doc any) (io.ReadCloser, error) {
	resp, err := m.send(ctx, method, path, query, doc)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		defer resp.Body.Close()
		return nil, errorOf(resp)
	}
	return resp.Body, nil
}

// Do sends document as JSON, and decodes the response into answer. Either may be nil. It fails as Call does.
func (m *Manager) Do(ctx context.Context, method, path string, query url.Values, document, answer any) error {
	stream, err := m.Call(ctx, method, path, query, document)
	if err != nil {
		return err
	}
	defer stream.Close()
	if answer == nil {
		return nil
	}
	if err := json.NewDecoder(stream).Decode(answer); err != nil {
		return fmt.Errorf("read the answer of %s: %w", m.endpoint, err)
	}
	return nil
}

// GetJSON is Do for a GET without parameters.
func (m *Manager) GetJSON(ctx context.Context, path string, answer any) error {
	return m.Do(ctx, http.MethodGet, path, nil, nil, answer)
}

// PostJSON is Do for a POST.
func (m *Manager) PostJSON(ctx context.Context, path string, query url.Values, document, answer any) error {
	return m.Do(ctx, http.MethodPost, path, query, document, answer)
}

func (m *Manager) send(ctx context.Context, method, path string, query url.Values, doc any) (*http.Response, error) {
	var body bytes.Buffer
	if doc != nil {
		if err := json.NewEncoder(&body).Encode(doc); err != nil {
			return nil, err
		}
	}
	target := m.base
	target.Path, target.RawQuery = path, query.Encode()
	req, err := http.NewRequestWithContext(ctx, method, target.String(), &body)
	if err != nil {
		return nil, err
	}
	if doc != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := m.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a manager at %s: %w", m.endpoint, err)
	}
	return resp, nil
}

func errorOf(resp *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorSize)) // a part of the message is better than none
	var document struct{ Message string }
	if json.Unmarshal(text, &document) != nil {
		document.Message = strings.TrimSpace(string(text))
	}
	return fault.Also(errors.New(cmp.Or(document.Message, resp.Status)), errhttp.ToNative(resp.StatusCode))
}
