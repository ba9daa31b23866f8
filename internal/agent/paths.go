package agent

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
)

// digestBudget is how long an agent reads files for one question. It then answers without
// the digests that it lacks, which is better than no answer.
const digestBudget = 2 * time.Second

// PathsQuestion asks about absolute paths on an engine's host.
type PathsQuestion struct {
	// EngineRoot is a folder that the engine is sure to see. An agent that does
	// not see it, as in a container, looks at some other file system.
	EngineRoot string   `json:"engineRoot"`
	Paths      []string `json:"paths"`
	// Details has the paths of which more is asked than whether they exist.
	Details map[string]hostpath.Detail `json:"details,omitempty"`
}

// LookUpPaths asks the agent of the node with the given ID, at addr, what its host has at each path.
func (c *Client) LookUpPaths(ctx context.Context, id, addr string, question PathsQuestion) ([]hostpath.State, error) {
	var answer []hostpath.State
	if err := c.ask(ctx, id, addr, http.MethodPost, pathsPath, question, &answer); err != nil {
		return nil, explain(addr, err)
	}
	if len(answer) != len(question.Paths) {
		return nil, explain(addr, fmt.Errorf("%d answers for %d paths", len(answer), len(question.Paths)))
	}
	return answer, nil
}

func (s *Server) lookUpPaths(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), digestBudget)
	defer cancel()
	answerQuestion(w, r, func(question PathsQuestion) []hostpath.State {
		answer := make([]hostpath.State, len(question.Paths))
		if s.config.Engine != nil && s.config.Engine.IsOnThisHost() && hostpath.Describe(ctx, question.EngineRoot, hostpath.Existence).Exists() {
			for i, name := range question.Paths {
				answer[i] = hostpath.Describe(ctx, name, question.Details[name])
			}
		}
		return answer
	})
}
