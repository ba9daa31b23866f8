package agent

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// maxDocument is more than a command line can hold, and keeps a node that
// is not yet admitted from filling a manager's memory.
const maxDocument = 16 << 20

const rememberedAnswers = 256

// Client is a manager's end. It is safe for concurrent use.
type Client struct {
	key      ed25519.PrivateKey
	manager  atomic.Pointer[identity.Manager]
	answered *lru.Cache[string, struct{}] // addresses
}

// NewClient returns the client of the manager that holds key.
func NewClient(authority *identity.Authority, key ed25519.PrivateKey) *Client {
	answered, _ := lru.New[string, struct{}](rememberedAnswers) // fails only for a size below 1
	c := &Client{key: key, answered: answered}
	c.manager.Store(authority.Manager(key))
	return c
}

// Authority returns the cluster's present secrets.
func (c *Client) Authority() *identity.Authority { return c.manager.Load().Authority() }

// Advance moves to the secrets that the successions lead to. It skips those that do not start
// from the secrets of the moment.
func (c *Client) Advance(successions ...identity.Succession) {
	for _, succession := range successions {
		was := c.manager.Load()
		if next := was.Authority().After(succession); next != was.Authority() {
			c.manager.CompareAndSwap(was, next.Manager(c.key)) // or another caller has just done so
		}
	}
}

// DialEngine connects to the engine of the node with the given ID through its
// agent at addr. The connection has a CloseWrite method, and outlives ctx.
func (c *Client) DialEngine(ctx context.Context, id, addr string) (net.Conn, error) {
	return c.dialStream(ctx, id, addr, engineProtocol)
}

// Introduction is what an agent says of itself.
type Introduction struct {
	// Labels are the agent's own, not its engine's.
	Labels map[string]string
	// Invited is whether the agent proved the current admission secret.
	Invited bool
	// Version is that of its Shoal.
	Version string
	// CA is the one whose managers it obeys. It is zero if the agent is too old to follow a succession.
	CA identity.Fingerprint
	// Removed has the IDs of nodes whose removal it can prove.
	Removed []string
}

// Introduce asks the agent of the node with the given ID, at addr, about itself. Rotation
// names the present join token.
func (c *Client) Introduce(ctx context.Context, id, addr, rotation string) (Introduction, error) {
	var body introductionBody
	if err := c.ask(ctx, id, addr, http.MethodGet, introductionPath, nil, &body); err != nil {
		return Introduction{}, explain(addr, err)
	}
	c.answered.Add(addr, struct{}{})
	authority := c.Authority()
	introduction := Introduction{Labels: body.Labels, Invited: authority.RotatedToken(rotation).Admits(id, body.Proof), Version: body.Version, CA: body.CA}
	for _, removal := range body.Removals {
		if authority.HasSealed(removal) {
			introduction.Removed = append(introduction.Removed, removal.NodeID)
		}
	}
	return introduction, nil
}

// HasAnswered reports whether the agent at addr is among the last to have introduced themselves.
func (c *Client) HasAnswered(addr string) bool { return c.answered.Contains(addr) }

// ask calls one of the agent's own routes, with JSON both ways. Question may be nil.
func (c *Client) ask(ctx context.Context, id, addr, method, path string, question, answer any) (err error) {
	var body []byte
	if question != nil {
		if body, err = json.Marshal(question); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "https://"+id+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	conn, err := c.dial(ctx, id, addr, controlProtocol)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	// If the write fails, the read says why: it finds the agent's alert.
	_ = request.Write(conn)
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxDocument)), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w (status %d)", ErrProtocol, response.StatusCode)
	}
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		return fmt.Errorf("read the answer to %s: %w", path, err)
	}
	return nil
}

func (c *Client) dial(ctx context.Context, id, addr, protocol string) (*tls.Conn, error) {
	cert, err := c.manager.Load().Certificate()
	if err != nil {
		return nil, err
	}
	return dialNode(ctx, id, addr, protocol, []tls.Certificate{*cert})
}
