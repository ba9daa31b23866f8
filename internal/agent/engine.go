package agent

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// longestCreate is how long the agent waits for the engine to answer a create.
	longestCreate = 10 * time.Minute
	// answerPollInterval is how often the agent looks whether the calls that it waits for have been answered.
	answerPollInterval = 10 * time.Millisecond
)

var permittedCreate = regexp.MustCompile(`^POST /v[\d.]+/containers/create\?` + PermitParameter + `=(\w+)[& ]`)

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

// DialEngine connects to a node's engine through its agent. The connection has a CloseWrite method, and outlives ctx.
func (c *Client) DialEngine(ctx context.Context, id, addr string) (net.Conn, error) {
	return c.dialStream(ctx, id, addr, engineProtocol)
}

// relayToEngine is the agent's end of DialEngine: the server calls it for each connection that asks for engineProtocol.
// It joins the connection to the engine until either is done or ctx ends.
func (s *Server) relayToEngine(ctx context.Context, manager *tls.Conn) {
	s.contacts.countUse(1)
	defer s.contacts.countUse(-1)
	socket, err := s.config.Engine.dial(ctx)
	if err != nil {
		// This tells the manager why, which closing the connection would not.
		response := errorResponse(http.StatusBadGateway, "the agent cannot reach its engine: "+err.Error())
		response.Header.Set(UnreachableHeader, "1")
		answerAndEnd(manager, response)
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

// answerAndEnd gives the response to the first request on a connection, whatever that asks.
func answerAndEnd(conn net.Conn, response *http.Response) {
	_ = conn.SetDeadline(time.Now().Add(exchangeTimeout))
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	if response.Request = request; response.Write(conn) == nil {
		// Closing the connection with an upload unread would reset it, and the answer would be lost.
		_, _ = io.Copy(io.Discard, conn)
	}
}

// errorResponse returns an error in the engine's format, as the last response on its connection.
func errorResponse(status int, message string) *http.Response {
	body := rawjson.Encode(map[string]string{"message": message})
	return &http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}

// engineCalls knows which calls the engine has yet to answer, and which permit a create must have. The agent does not
// parse the calls, so one counts as unanswered for as long as the manager was the last to send on its connection.
// The calls of containers to a manager count too. It is safe for concurrent use.
type engineCalls struct {
	mu     sync.Mutex
	permit string // the last one issued
	// unanswered has an entry for each connection that waits for the engine. The value is when its create was let
	// through, or the zero time if the call is not a create with a permit.
	unanswered map[net.Conn]time.Time
}

// begin notes that a manager has sent something on conn. If that starts a create, permit is the one in its query, and
// begin reports whether the create may go on to the engine. Otherwise permit is empty, and the answer is yes.
func (c *engineCalls) begin(conn net.Conn, permit string) (allowed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	createdAt := c.unanswered[conn] // More of a create's body must not turn it into an ordinary call.
	if permit != "" && permit == c.permit {
		createdAt = time.Now()
	}
	c.unanswered[conn] = createdAt
	return permit == "" || permit == c.permit
}

// end notes that the engine has answered on conn, or never will.
func (c *engineCalls) end(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unanswered, conn)
}

// isCreating reports whether conn waits for the answer to a create that had a permit.
func (c *engineCalls) isCreating(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.unanswered[conn].IsZero()
}

// await returns once no unanswered call matches, or ctx has ended.
func (c *engineCalls) await(ctx context.Context, matches func(createdAt time.Time) bool) {
	pace.Until(ctx, answerPollInterval, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, createdAt := range c.unanswered {
			if matches(createdAt) {
				return false
			}
		}
		return true
	})
}

// newPermit revokes the earlier permits, and returns once the engine has answered the creates that they let through.
// If ctx ends before that, the permit must not be given out.
func (c *engineCalls) newPermit(ctx context.Context) string {
	permit := rand.Text()
	c.mu.Lock()
	c.permit = permit
	c.mu.Unlock()
	c.await(ctx, func(createdAt time.Time) bool { return time.Since(createdAt) < longestCreate })
	return permit
}

// Drain returns when no call waits for the engine's answer, or ctx has ended. New calls are served meanwhile, since one
// request of a client may take several. A stream holds it up only if the stream has had input since its last output.
func (s *Server) Drain(ctx context.Context) { s.calls.await(ctx, func(time.Time) bool { return true }) }

// engineConn is a connection to the engine that carries one manager's calls, and reports them to engineCalls.
type engineConn struct {
	net.Conn
	calls   *engineCalls
	manager io.Writer // where the refusal of a create goes
	refused bool      // set after such a refusal; all further input is dropped
}

// Write passes input on to the engine, unless it is a create whose permit has been revoked. A manager sends a request
// only once the previous one has been answered, so a request line is always at the start of a write.
func (c *engineConn) Write(p []byte) (int, error) {
	var permit string
	if match := permittedCreate.FindSubmatch(p); match != nil && !c.refused {
		permit = string(match[1])
	}
	if !c.calls.begin(c, permit) {
		c.refused = true
		const message = "the node's agent has restarted, or takes creates from another manager now"
		_ = errorResponse(StatusRevoked, message).Write(c.manager) // A manager that has gone cannot be told.
	}
	if c.refused {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *engineConn) Read(p []byte) (int, error) {
	defer c.calls.end(c)
	return c.Conn.Read(p)
}

// Close leaves the connection open for reading if a create is unanswered. An engine carries on with a create whose
// client has gone, and only its answer tells when it is done.
func (c *engineConn) Close() error {
	if !c.calls.isCreating(c) {
		return c.Conn.Close()
	}
	_ = c.SetReadDeadline(time.Now().Add(longestCreate)) // It fails only for a connection that has ended.
	return c.CloseWrite()
}

func (c *engineConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite() // Both TCP and unix sockets have it.
}
