package agent

import (
	"context"
	"errors"
	"net/http"
	"net/url"
)

var (
	// ErrSource marks the failure of a transfer at the node that sends.
	ErrSource = errors.New("the source failed")
	// ErrTarget marks the failure of a transfer at the node that receives.
	ErrTarget = errors.New("the target failed")
	// ErrLogsUnreadable means that a container has run, and its log driver does not give back what it wrote.
	ErrLogsUnreadable = errors.New("its logs cannot be read")
)

// Node has the ID of a node and the address of its agent.
type Node struct{ ID, Addr string }

// Cargo names a volume, or gives the engine's ID of a container that is not running. Exactly one field is set.
type Cargo struct{ Volume, Container string }

// Weight says how much there is to carry.
type Weight struct {
	Bytes int64
	// Empty is set for a container that has neither changed files nor logs.
	Empty bool
	// Digest is set for a volume, and changes when its files do.
	Digest string
}

// Transfer asks for a cargo to be carried into its empty copy on another node.
type Transfer struct {
	From, To Node
	Cargo    Cargo
	// Into is the copy on To.
	Into Cargo
	// Move is the ID of the move. A volume receives only if its label shoal.move has that value.
	Move     string
	SkipLogs bool
}

// Weigh asks an agent how much there is to carry.
func (c *Client) Weigh(ctx context.Context, on Node, cargo Cargo, limit int64) (Weight, error) {
	return Weight{}, ErrProtocol
}

// Carry has two agents carry out a transfer.
func (c *Client) Carry(ctx context.Context, t Transfer, progress func(bytes int64)) (digest string, err error) {
	return "", ErrProtocol
}

// Logs answers as the engine would if the kept logs were the beginning of the container's own.
func (c *Client) Logs(
	ctx context.Context, on Node, container, apiVersion string, query url.Values, onlyKept bool,
) (*http.Response, error) {
	return nil, ErrProtocol
}
