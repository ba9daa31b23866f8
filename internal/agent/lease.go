package agent

import (
	"context"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/agent/fence"
)

// RenewLease hands a grant to the agent of the node with the given ID, at addr.
func (c *Client) RenewLease(ctx context.Context, id, addr string, grant fence.Grant) (receipt fence.Receipt, err error) {
	if err := c.ask(ctx, id, addr, http.MethodPost, leasePath, grant, &receipt); err != nil {
		return receipt, explain(addr, err)
	}
	return receipt, nil
}

func (s *Server) renewLease(w http.ResponseWriter, r *http.Request) {
	answerQuestion(w, r, s.guard.Accept)
}

// LeaveLeases returns once the agent can exit without leaving a fenced container to run twice.
// Guard and Serve must go on until then.
func (s *Server) LeaveLeases() { s.guard.Leave() }

// Guard stops the engine's fenced containers when their leases run out, until ctx ends.
func (s *Server) Guard(ctx context.Context) error {
	s.guard.Run(ctx)
	return nil
}
