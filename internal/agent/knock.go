package agent

import (
	"context"
	"net/http"
)

// WitnessProbes is how often an agent probes for a manager.
const WitnessProbes = 5

// Probe asks the agent of the node with the given ID, at addr, whether the host of the
// member at target answers it.
func (c *Client) Probe(ctx context.Context, id, addr, target string) (answers bool, err error) {
	if err := c.ask(ctx, id, addr, http.MethodPost, probePath, target, &answers); err != nil {
		return false, explain(addr, err)
	}
	return answers, nil
}

func probeFor(w http.ResponseWriter, r *http.Request) {
	answerQuestion(w, r, func(target string) bool { return HostAnswers(r.Context(), target, WitnessProbes) })
}
