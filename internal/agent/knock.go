package agent

import (
	"context"
	"net/http"
)

// WitnessKnocks is how often an agent knocks for a manager.
const WitnessKnocks = 5

// Knock asks the agent of the node with the given ID, at addr, whether the host of the
// member at target answers it.
func (c *Client) Knock(ctx context.Context, id, addr, target string) (answers bool, err error) {
	if err := c.ask(ctx, id, addr, http.MethodPost, knockPath, target, &answers); err != nil {
		return false, explain(addr, err)
	}
	return answers, nil
}

func knockFor(w http.ResponseWriter, r *http.Request) {
	answerQuestion(w, r, func(target string) bool { return HostAnswers(r.Context(), target, WitnessKnocks) })
}
