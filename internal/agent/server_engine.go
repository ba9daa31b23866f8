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
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// Engine is the address at which a Docker engine listens.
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

// IsOnThisHost reports whether the engine runs on the same machine as the agent.
func (e *Engine) IsOnThisHost() bool {
	host, _, _ := net.SplitHostPort(e.address)
	return e.network == "unix" || host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (e *Engine) dial(ctx context.Context) (net.Conn, error) {
	return (&net.Dialer{Timeout: exchangeTimeout, KeepAlive: keepAlive}).DialContext(ctx, e.network, e.address)
}

// transport is for the agent's own calls to the engine. Each gets a new connection.
func (e *Engine) transport() http.RoundTripper {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return e.dial(ctx) }
	return &http.Transport{DialContext: dial, DisableKeepAlives: true}
}

// ReachEngine fails unless a Docker engine answers at the agent's socket.
func (s *Server) ReachEngine(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine/version", nil)
	if err != nil {
		return err
	}
	response, err := s.config.Engine.transport().RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = ReadVersion(response)
	return err
}

// relayToEngine serves engineProtocol. It joins a manager's connection to the engine until either is done or ctx ends.
func (s *Server) relayToEngine(ctx context.Context, manager *tls.Conn) {
	defer s.contacts.noteUse()()
	socket, err := s.config.Engine.dial(ctx)
	if err != nil {
		answerUnreachable(manager, err)
		if ctx.Err() == nil {
			s.engineWarning.Do(func() {
				s.config.Log.WithError(err).Warn("Cannot reach the engine: check that it runs, and --engine")
			})
		}
		return
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	engine := &engineConn{Conn: socket, calls: &s.calls, manager: manager}
	defer s.calls.end(engine)
	defer socket.Close() // The engineConn's own Close may leave it open.
	tunnel.Join(tunnel.Batch(manager), engine)
}

// answerUnreachable tells a manager why the engine cannot be reached, which closing the connection would not.
func answerUnreachable(manager *tls.Conn, cause error) {
	_ = manager.SetDeadline(time.Now().Add(exchangeTimeout))
	request, err := http.ReadRequest(bufio.NewReader(manager))
	if err != nil {
		return
	}
	response := errorResponse(http.StatusBadGateway, "the agent cannot reach its engine: "+cause.Error())
	response.Request = request
	response.Header = http.Header{"Content-Type": {"application/json"}, UnreachableHeader: {"1"}}
	if response.Write(manager) == nil {
		// Closing the connection with an upload unread would reset it, and the answer would be lost.
		_, _ = io.Copy(io.Discard, manager)
	}
}

// errorResponse returns an error in the engine's format, as the last response on its connection.
func errorResponse(status int, message string) *http.Response {
	body, _ := json.Marshal(map[string]string{"message": message}) // Strings always encode.
	return &http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
}
