package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// A permit is a fencing token for creates. An agent honours only the last one that it issued,
// so a primary that has taken one knows that no earlier primary's create is still to come.
const (
	// PermitParameter carries the permit in a create's query, where it must come first. It sorts
	// before the engine's own parameters, and engines ignore it.
	PermitParameter = "_permit"
	// StatusRevoked answers a create whose permit is not the last. The engine has not seen it.
	StatusRevoked = http.StatusPreconditionFailed

	permitPath = "/shoal/v1/permit"
	// longestCreate is when the agent stops waiting for the engine to answer a create.
	longestCreate = 10 * time.Minute
)

var permittedCreate = regexp.MustCompile(`^POST /v[\d.]+/containers/create\?` + PermitParameter + `=(\w+)[& ]`)

// TakePermit revokes all earlier permits of the agent of the node with the given ID, at addr.
// It returns a new one once the engine has answered every create that they let through.
// An agent that is too old for permits gives [ErrProtocol].
func (c *Client) TakePermit(ctx context.Context, id, addr string) (permit string, err error) {
	if err := c.ask(ctx, id, addr, http.MethodPost, permitPath, nil, &permit); err != nil {
		return "", explain(addr, err)
	}
	return permit, nil
}

// permits is an agent's record of who may create.
type permits struct {
	mu       sync.Mutex
	last     string
	underWay atomic.Int64 // creates that the engine has not answered
}

func (p *permits) issue(w http.ResponseWriter, r *http.Request) {
	permit := rand.Text()
	p.mu.Lock()
	p.last = permit
	p.mu.Unlock()
	pace.Until(r.Context(), 10*time.Millisecond, func() bool { return p.underWay.Load() == 0 })
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // an answer of any kind would be taken for a promise
	}
	_ = json.NewEncoder(w).Encode(permit) // a manager that has gone cannot be told
}

// admit counts a create as under way until answered is called. It returns nil for a revoked permit.
func (p *permits) admit(permit string) (answered func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if permit != p.last {
		return nil
	}
	p.underWay.Add(1)
	end := sync.OnceFunc(func() { p.underWay.Add(-1) })
	overdue := time.AfterFunc(longestCreate, end)
	return func() {
		overdue.Stop()
		end()
	}
}

// permitConn is a connection to the engine that checks the permits of creates. A manager sends
// a request only once the last has been answered, so a request line always begins a write.
type permitConn struct {
	net.Conn
	permits *permits
	manager io.Writer

	refused  bool
	answered atomic.Pointer[func()] // set while a create is under way
}

func (c *permitConn) Write(p []byte) (int, error) {
	if match := permittedCreate.FindSubmatch(p); match != nil && !c.refused {
		c.settle()
		if answered := c.permits.admit(string(match[1])); answered != nil {
			c.answered.Store(&answered)
		} else {
			c.refuse()
		}
	}
	if c.refused {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *permitConn) refuse() {
	c.refused = true
	const body = `{"message":"the node's agent has restarted, or takes creates from another manager now"}`
	response := http.Response{
		StatusCode: StatusRevoked, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
	_ = response.Write(c.manager) // a manager that has gone cannot be told
}

func (c *permitConn) Read(p []byte) (int, error) {
	defer c.settle()
	return c.Conn.Read(p)
}

func (c *permitConn) settle() {
	if answered := c.answered.Swap(nil); answered != nil {
		(*answered)()
	}
}

// Close leaves the connection open for the answer to a create. An engine carries on with one
// whose client has gone, and nothing else tells when it is done.
func (c *permitConn) Close() error {
	if c.answered.Load() == nil {
		return c.Conn.Close()
	}
	_ = c.SetReadDeadline(time.Now().Add(longestCreate)) // fails only for a connection that has ended
	return c.CloseWrite()
}

func (c *permitConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite() // both kinds of socket have it
}

// end closes the connection for good.
func (c *permitConn) end() {
	_ = c.Conn.Close()
	c.settle()
}
