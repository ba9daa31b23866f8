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

// ConnectOr is Connect, but takes the socket at the given path, if there is one, where
// nothing points docker away from the local engine.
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
		return fmt.Errorf("%s answers %s: %w", m.endpoint, resp.Status, refusalOf(resp))
	case strings.HasPrefix(resp.Header.Get("Server"), "Shoal/"):
		return nil
	case resp.Header.Get("Api-Version") != "":
		return fmt.Errorf("%s is a plain Docker engine, not a Shoal manager: %s", m.endpoint, wayOut)
	}
	return fmt.Errorf("%s is not a Shoal manager: %s", m.endpoint, wayOut)
}

// Call returns the body of the manager's answer, as it comes. An error status
// becomes an error with the manager's words and a class from errdefs.
func (m *Manager) Call(ctx context.Context, method, path string, query url.Values) (io.ReadCloser, error) {
	return m.call(ctx, method, path, query, nil)
}

// GetJSON decodes the document at path into answer. It fails as Call does.
func (m *Manager) GetJSON(ctx context.Context, path string, answer any) error {
	return m.fetch(ctx, http.MethodGet, path, nil, nil, answer)
}

// QueryJSON is GetJSON with parameters.
func (m *Manager) QueryJSON(ctx context.Context, path string, query url.Values, answer any) error {
	return m.fetch(ctx, http.MethodGet, path, query, nil, answer)
}

// PostJSON sends one document, and decodes another into answer. It fails as Call does.
func (m *Manager) PostJSON(ctx context.Context, path string, query url.Values, document, answer any) error {
	body, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return m.fetch(ctx, http.MethodPost, path, query, body, answer)
}

// Post sends a document to a route that answers with none. It fails as Call does.
func (m *Manager) Post(ctx context.Context, path string, document any) error {
	body, err := json.Marshal(document)
	if err != nil {
		return err
	}
	stream, err := m.call(ctx, http.MethodPost, path, nil, body)
	if err != nil {
		return err
	}
	return stream.Close()
}

func (m *Manager) fetch(ctx context.Context, method, path string, query url.Values, body []byte, answer any) error {
	stream, err := m.call(ctx, method, path, query, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := json.NewDecoder(stream).Decode(answer); err != nil {
		return fmt.Errorf("read the answer of %s: %w", m.endpoint, err)
	}
	return nil
}

func (m *Manager) call(ctx context.Context, method, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	resp, err := m.send(ctx, method, path, query, body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		defer resp.Body.Close()
		return nil, refusalOf(resp)
	}
	return resp.Body, nil
}

func (m *Manager) send(ctx context.Context, method, path string, query url.Values, body []byte) (*http.Response, error) {
	target := m.base
	target.Path, target.RawQuery = path, query.Encode()
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := m.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a manager at %s: %w", m.endpoint, err)
	}
	return resp, nil
}

func refusalOf(resp *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorSize)) // what arrived is all there is to say
	var document struct{ Message string }
	if json.Unmarshal(text, &document) != nil {
		document.Message = strings.TrimSpace(string(text))
	}
	return fault.Also(errors.New(cmp.Or(document.Message, resp.Status)), errhttp.ToNative(resp.StatusCode))
}
