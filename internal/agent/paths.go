package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"syscall"
)

// Presence is what an agent can tell of a path on its engine's host.
type Presence struct {
	// Known is false if the agent cannot see that far.
	Known bool `json:"known"`
	// Missing is how many of the path's last elements do not exist.
	Missing int `json:"missing"`
}

type pathsQuestion struct {
	// EngineRoot is a folder that the engine is sure to see. An agent that does
	// not see it, as in a container, looks at some other file system.
	EngineRoot string   `json:"engineRoot"`
	Paths      []string `json:"paths"`
}

// LookUpPaths asks the agent of the node with the given ID, at addr, which of
// the absolute paths its host has. EngineRoot is its engine's data folder.
func (c *Client) LookUpPaths(ctx context.Context, id, addr, engineRoot string, paths []string) ([]Presence, error) {
	var answer []Presence
	if err := c.ask(ctx, id, addr, http.MethodPost, pathsPath, pathsQuestion{engineRoot, paths}, &answer); err != nil {
		return nil, explain(addr, err)
	}
	if len(answer) != len(paths) {
		return nil, explain(addr, fmt.Errorf("%d answers for %d paths", len(answer), len(paths)))
	}
	return answer, nil
}

func (s *Server) lookUpPaths(w http.ResponseWriter, r *http.Request) {
	answerQuestion(w, r, func(question pathsQuestion) []Presence {
		answer := make([]Presence, len(question.Paths))
		if s.config.Engine != nil && s.config.Engine.IsOnThisHost() && lookUp(question.EngineRoot) == (Presence{Known: true}) {
			for i, name := range question.Paths {
				answer[i] = lookUp(name)
			}
		}
		return answer
	})
}

func lookUp(name string) Presence {
	if !path.IsAbs(name) {
		return Presence{}
	}
	for missing, name := 0, path.Clean(name); ; missing, name = missing+1, path.Dir(name) {
		_, err := os.Stat(name)
		if absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR); !absent || name == "/" {
			return Presence{Known: err == nil, Missing: missing}
		}
	}
}
