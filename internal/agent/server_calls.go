package agent

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"regexp"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// longestCreate is how long the agent waits for the engine to answer a create.
	longestCreate = 10 * time.Minute
	// answerPollInterval is how often the agent looks whether the calls that it waits for have been answered.
	answerPollInterval = 10 * time.Millisecond
)

var permittedCreate = regexp.MustCompile(`^POST /v[\d.]+/containers/create\?` + PermitParameter + `=(\w+)[& ]`)

// engineCalls knows which calls the engine has yet to answer, and which permit a create must have. The agent does not
// parse the calls, so one counts as unanswered for as long as the manager was the last to send on its connection.
// The zero value is ready, and it is safe for concurrent use.
type engineCalls struct {
	mu     sync.Mutex
	permit string // the last one issued
	// unanswered has an entry for each connection that waits for the engine. The value is when its create was let
	// through, or the zero time if the call is not a create with a permit.
	unanswered map[*engineConn]time.Time
}

// begin notes that a manager has sent something on conn. If that starts a create, permit is the one in its query, and
// begin reports whether the create may go on to the engine. Otherwise permit is empty, and the answer is yes.
func (c *engineCalls) begin(conn *engineConn, permit string) (allowed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unanswered == nil {
		c.unanswered = map[*engineConn]time.Time{}
	}
	createdAt := c.unanswered[conn] // More of a create's body must not turn it into an ordinary call.
	if permit != "" && permit == c.permit {
		createdAt = time.Now()
	}
	c.unanswered[conn] = createdAt
	return permit == "" || permit == c.permit
}

// end notes that the engine has answered on conn, or never will.
func (c *engineCalls) end(conn *engineConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unanswered, conn)
}

// isCreating reports whether conn waits for the answer to a create that had a permit.
func (c *engineCalls) isCreating(conn *engineConn) bool {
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
