package agent

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// rememberedAnswers is how many addresses HasAnswered knows.
const rememberedAnswers = 256

// The TLS alerts that have a likely cause (RFC 8446, section 6).
const (
	alertBadCertificate        = 42
	alertNoApplicationProtocol = 120
)

var (
	// ErrProtocol means that an agent and a manager are too many versions apart.
	ErrProtocol = errors.New("it does not speak this manager's protocol: run the same version of Shoal on both")
	// ErrUninvited means that a new node's join token is not the present one.
	ErrUninvited = errors.New("its join token does not admit new nodes: give it the one that `shoal token` prints")

	errRefused = errors.New("it refused this manager's certificate: " +
		"check that it joined with this cluster's token, that the secrets here are the latest, and both clocks")
	errNotTLS = errors.New("something other than a Shoal agent listens there")
)

// Client is a manager's end of the protocol. Its methods take the ID of a node and the address of that node's agent.
// It is safe for concurrent use.
type Client struct {
	key      ed25519.PrivateKey
	manager  atomic.Pointer[identity.Manager]
	answered *lru.Cache[string, struct{}] // a set of addresses
	silence  time.Duration                // longestSilence, but for tests
}

// NewClient returns the client of the manager that holds key.
func NewClient(authority *identity.Authority, key ed25519.PrivateKey) *Client {
	answered, _ := lru.New[string, struct{}](rememberedAnswers) // It fails only for a size below 1.
	c := &Client{key: key, answered: answered, silence: longestSilence}
	c.manager.Store(authority.Manager(key))
	return c
}

// Authority returns the cluster's present secrets.
func (c *Client) Authority() *identity.Authority { return c.manager.Load().Authority() }

// Advance moves the client on to the secrets that the successions lead to. It skips any succession that does not start
// from the secrets that the client has at that point.
func (c *Client) Advance(successions ...identity.Succession) {
	for _, succession := range successions {
		was := c.manager.Load()
		if next := was.Authority().After(succession); next != was.Authority() {
			c.manager.CompareAndSwap(was, next.Manager(c.key)) // It fails only if another caller has just done the same.
		}
	}
}

// Introduction is what an agent says about itself.
type Introduction struct {
	// Labels are the agent's own, not its engine's.
	Labels map[string]string
	// Invited is whether the agent has proved that it has the present admission secret.
	Invited bool
	// Version is the agent's version of Shoal.
	Version string
	// CA is the one whose managers the agent accepts. It is zero if the agent is too old to follow a succession.
	CA identity.Fingerprint
	// Removed has the IDs of the nodes whose removal the agent can prove.
	Removed []string
	// Carries is whether the agent can send and receive the cargo of a move.
	Carries bool
	// Sockets is whether the agent can make sockets for containers. An agent that has yet to hear from its engine says
	// yes, so that no container gets the engine's own socket by accident, and OpenSocket then finds out.
	Sockets bool
}

// Introduce asks an agent about itself. Rotation identifies the present join token.
func (c *Client) Introduce(ctx context.Context, id, addr, rotation string) (Introduction, error) {
	body, err := ask[introductionBody](ctx, c, id, addr, http.MethodGet, introductionPath, nil)
	if err != nil {
		return Introduction{}, err
	}
	c.answered.Add(addr, struct{}{})
	authority := c.Authority()
	invited := authority.RotatedToken(rotation).Admits(id, body.Proof)
	introduction := Introduction{
		Labels: body.Labels, Invited: invited, Version: body.Version, CA: body.CA, Carries: body.Carries,
		Sockets: body.Sockets,
	}
	for _, removal := range body.Removals {
		if authority.HasSealed(removal) {
			introduction.Removed = append(introduction.Removed, removal.NodeID)
		}
	}
	return introduction, nil
}

// HasAnswered reports whether the agent at addr is one of those that have most recently answered Introduce.
func (c *Client) HasAnswered(addr string) bool { return c.answered.Contains(addr) }

// TellRemoval has an agent remember that a node was removed. That may be the agent's own node.
func (c *Client) TellRemoval(ctx context.Context, id, addr, removedID string) error {
	_, err := ask[struct{}](ctx, c, id, addr, http.MethodPost, removalsPath, c.Authority().SealRemoval(removedID))
	return err
}

// TakePermit revokes all of an agent's earlier permits. It returns a new one once the engine has answered every create
// that they let through. An agent that is too old for permits gives [ErrProtocol].
func (c *Client) TakePermit(ctx context.Context, id, addr string) (permit string, err error) {
	return ask[string](ctx, c, id, addr, http.MethodPost, permitPath, nil)
}

// OpenSocket has an agent listen on a new unix socket, and returns its absolute path on the agent's host. The socket is
// for one create. It ends when the containers that mount it have been removed, or if none has been made in the time
// that a create may take. An agent that is too old for sockets gives [ErrProtocol].
func (c *Client) OpenSocket(ctx context.Context, id, addr string) (path string, err error) {
	answer, err := ask[socketAnswer](ctx, c, id, addr, http.MethodPost, socketsPath, nil)
	switch {
	case err != nil:
		return "", err
	case answer.Failure != "":
		return "", explain(addr, fmt.Errorf("cannot make a socket: %.500s", answer.Failure))
	case !strings.HasPrefix(answer.Path, "/") || len(answer.Path) > maxSocketPath:
		return "", explain(addr, fmt.Errorf("%.200q is not the path of a socket", answer.Path))
	}
	return answer.Path, nil
}

// RenewLease hands a grant to an agent.
func (c *Client) RenewLease(ctx context.Context, id, addr string, grant fence.Grant) (fence.Receipt, error) {
	return ask[fence.Receipt](ctx, c, id, addr, http.MethodPost, leasePath, grant)
}

// Probe asks an agent whether the host of the target address answers it.
func (c *Client) Probe(ctx context.Context, id, addr, target string) (answers bool, err error) {
	return ask[bool](ctx, c, id, addr, http.MethodPost, probePath, target)
}

// Load asks an agent how busy its host is.
func (c *Client) Load(ctx context.Context, id, addr string) (Load, error) {
	load, err := ask[Load](ctx, c, id, addr, http.MethodGet, loadPath, nil)
	return Load{CPU: min(max(load.CPU, 0), 1), Memory: min(max(load.Memory, 0), 1)}, err
}

// LookUpPaths asks an agent what its host has at each path.
func (c *Client) LookUpPaths(ctx context.Context, id, addr string, question PathsQuestion) ([]hostpath.State, error) {
	answer, err := ask[[]hostpath.State](ctx, c, id, addr, http.MethodPost, pathsPath, question)
	if err == nil && len(answer) != len(question.Paths) {
		return nil, explain(addr, fmt.Errorf("%d answers for %d paths", len(answer), len(question.Paths)))
	}
	return answer, err
}

// ask calls one of the agent's own routes, with JSON in both directions. The question may be nil. It does not use
// http.Transport, because that can report a failed write and lose the TLS alert that says why the agent refused.
func ask[A any](ctx context.Context, c *Client, id, addr, method, path string, question any) (none A, err error) {
	defer func() { err = explain(addr, err) }()
	var body io.Reader
	if question != nil {
		body = strings.NewReader(rawjson.Encode(question))
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "https://"+id+path, body)
	if err != nil {
		return none, err
	}
	conn, err := c.dial(ctx, id, addr, controlProtocol)
	if err != nil {
		return none, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	_ = request.Write(conn) // If this fails, the read finds the agent's alert, which says why.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxDocument)), request)
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return none, fmt.Errorf("%w (status %d)", ErrProtocol, response.StatusCode)
	}
	var answer A
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return none, fmt.Errorf("read the answer to %s: %w", path, err)
	}
	return answer, nil
}

// DialManager connects to another manager, for requests that have PeerHeader.
func (c *Client) DialManager(ctx context.Context, id, addr string) (net.Conn, error) {
	return c.dialStream(ctx, id, addr, controlProtocol)
}

// DialStore connects to another manager's store.
func (c *Client) DialStore(ctx context.Context, id, addr string) (net.Conn, error) {
	return c.dialStream(ctx, id, addr, storeProtocol)
}

// DialLoopback connects to a port on a node's loopback interface.
func (c *Client) DialLoopback(ctx context.Context, id, addr string, target netip.AddrPort) (net.Conn, error) {
	conn, err := c.dialStream(ctx, id, addr, loopbackProtocol)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = binary.Write(conn, binary.BigEndian, loopbackTarget{target.Addr().As16(), target.Port()}); err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	if err != nil {
		_ = conn.Close()
		return nil, explain(addr, fmt.Errorf("connect to %s: %w", target, err))
	}
	return conn, nil
}

func (c *Client) dialStream(ctx context.Context, id, addr, protocol string) (net.Conn, error) {
	conn, err := c.dial(ctx, id, addr, protocol)
	if err != nil {
		return nil, explain(addr, err)
	}
	return tunnel.Batch(conn), nil
}

func (c *Client) dial(ctx context.Context, id, addr, protocol string) (*tls.Conn, error) {
	cert, err := c.manager.Load().Certificate()
	if err != nil {
		return nil, err
	}
	return dialNode(ctx, id, addr, protocol, []tls.Certificate{*cert})
}

// dialNode returns a connection whose other end has proved that it holds the key of the given node ID.
func dialNode(ctx context.Context, id, addr, protocol string, certs []tls.Certificate) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	socket, err := (&net.Dialer{KeepAlive: keepAlive}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(tunnel.Wire(socket), &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certs,
		NextProtos:   []string{protocol},
		// The check of the key below takes the place of a CA and a host name.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := identity.VerifyNode(state.PeerCertificates, id); err != nil {
				return err
			}
			if state.NegotiatedProtocol != protocol {
				return ErrProtocol
			}
			return nil
		},
	})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

// explain rewords an error for the operator who reads it in `docker info`. It returns nil for nil.
func explain(addr string, err error) error {
	switch {
	case err == nil:
		return nil
	case isAlert(err, alertBadCertificate):
		err = errRefused
	case isAlert(err, alertNoApplicationProtocol):
		err = ErrProtocol
	case errors.As(err, new(tls.RecordHeaderError)):
		err = errNotTLS
	}
	return fmt.Errorf("agent at %s: %w", addr, err)
}

// isAlert compares text because crypto/tls does not export the type of an alert that it has received.
func isAlert(err error, alert tls.AlertError) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Err.Error() == alert.Error()
}
