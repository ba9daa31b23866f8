package agent

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// Engine is where a Docker engine listens.
type Engine struct{ network, address string }

// ParseEngine reads unix://PATH or tcp://HOST:PORT.
func ParseEngine(url string) (*Engine, error) {
	network, address, _ := strings.Cut(url, "://")
	_, port, _ := net.SplitHostPort(address)
	if network == "unix" && address != "" || network == "tcp" && port != "" {
		return &Engine{network, address}, nil
	}
	return nil, fmt.Errorf("%q is neither unix://PATH nor tcp://HOST:PORT", url)
}

func (e *Engine) String() string { return e.network + "://" + e.address }

func (e *Engine) dial(ctx context.Context) (net.Conn, error) {
	return (&net.Dialer{Timeout: exchangeTimeout, KeepAlive: keepAlive}).DialContext(ctx, e.network, e.address)
}

// splice joins a manager's connection to the engine until either is done or ctx ends.
func (e *Engine) splice(ctx context.Context, manager *tls.Conn, unanswered *atomic.Int64, permits *permits) error {
	engine, err := e.dial(ctx)
	if err != nil {
		answerUnreachable(manager, fmt.Errorf("the agent cannot reach its engine: %w", err))
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = engine.Close() })()
	checked := &permitConn{Conn: engine, permits: permits, manager: manager}
	defer checked.end()
	counted := &engineConn{Conn: checked, unanswered: unanswered}
	defer counted.settle()
	tunnel.Join(tunnel.Batch(manager), counted)
	return nil
}

// answerUnreachable tells the manager why, which a closed connection would not.
func answerUnreachable(manager *tls.Conn, cause error) {
	_ = manager.SetDeadline(time.Now().Add(exchangeTimeout))
	request, err := http.ReadRequest(bufio.NewReader(manager))
	if err != nil {
		return
	}
	body, _ := json.Marshal(map[string]string{"message": cause.Error()})
	response := http.Response{
		Request:       request,
		StatusCode:    http.StatusBadGateway,
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{"Content-Type": {"application/json"}, UnreachableHeader: {"1"}},
		ContentLength: int64(len(body)),
		Body:          io.NopCloser(bytes.NewReader(body)),
		Close:         true,
	}
	if response.Write(manager) == nil {
		// Closing on an unread upload would reset the connection and lose the answer.
		_, _ = io.Copy(io.Discard, manager)
	}
}

// IsOnThisHost reports whether what the agent sees of its machine is true of the engine.
func (e *Engine) IsOnThisHost() bool {
	host, _, _ := net.SplitHostPort(e.address)
	return e.network == "unix" || host == "localhost" || net.ParseIP(host).IsLoopback()
}
