package binds

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

const (
	askTimeout = 3 * time.Second
	// surveyLife is the age at which a survey is renewed. A node that gets a copy is used within that time.
	surveyLife = time.Minute
	// questionGap limits a burst of creates to 100 questions a second about one path, in a cluster of any size.
	questionGap = 10 * time.Millisecond
)

// survey is what the nodes had at one path. It never changes.
type survey struct {
	states map[*view.Engine]hostpath.State
	// silent has the nodes that gave no answer, and down those of them that were not healthy.
	silent, down []*view.Engine
	taken        time.Time // when the first node was asked
}

// survey asks every node, and returns a survey for each use. It does not share a round of questions that began
// earlier, because that may have missed what the user has just done.
func (f *Finder) survey(ctx context.Context, uses []Use) []*survey {
	for wanted := time.Now(); ; {
		surveys := (<-f.beginSurvey(ctx, uses)).Val.([]*survey)
		if len(surveys) == 0 || !surveys[0].taken.Before(wanted) {
			return surveys
		}
	}
}

// beginSurvey lets identical creates that arrive together share one round of questions.
func (f *Finder) beginSurvey(ctx context.Context, uses []Use) <-chan singleflight.Result {
	return f.surveying.DoChan(fmt.Sprintf("%#v", uses), func() (any, error) {
		ctx := context.WithoutCancel(ctx) // Others may be waiting for it, and each question has a timeout.
		began, engines := time.Now(), f.Engines.All()
		down := slices.DeleteFunc(slices.Clone(engines), (*view.Engine).Healthy)
		answers, _ := fanout.Map(engines, view.Concurrency, func(e *view.Engine) ([]hostpath.State, error) {
			return f.ask(ctx, e, uses), nil
		})
		surveys := make([]*survey, len(uses))
		for i, use := range uses {
			s := &survey{states: make(map[*view.Engine]hostpath.State, len(engines)), down: down, taken: began}
			for j, e := range engines {
				if answers[j] == nil {
					s.silent = append(s.silent, e)
				} else {
					s.states[e] = answers[j][i]
				}
			}
			surveys[i] = s
			if use.Access != Own {
				f.surveys.Add(use, s)
			}
		}
		return surveys, nil
	})
}

// isOutdated reports whether a survey is old, or the set of nodes that could answer has changed.
func (s *survey) isOutdated(nodes int) bool {
	return time.Since(s.taken) > surveyLife || slices.ContainsFunc(s.down, (*view.Engine).Healthy) ||
		s.size() != nodes
}

// isRecent reports whether another survey now would come too soon after this one.
func (s *survey) isRecent() bool { return time.Since(s.taken) < time.Duration(s.size())*questionGap }

func (s *survey) size() int { return len(s.states) + len(s.silent) }

// ask returns nil if the node does not answer. Without agents, every state is unknown.
func (f *Finder) ask(ctx context.Context, e *view.Engine, uses []Use) []hostpath.State {
	status := e.Status()
	if status.State != view.Healthy {
		return nil
	}
	if f.Agents == nil {
		return make([]hostpath.State, len(uses))
	}
	question := agent.PathsQuestion{EngineRoot: status.RootDir, Details: map[string]hostpath.Detail{}}
	for _, use := range uses {
		question.Paths = append(question.Paths, use.Path)
		question.Details[use.Path] = max(question.Details[use.Path], details[use.Access])
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answer, _ := f.Agents.LookUpPaths(ctx, e.ID, status.Addr, question)
	return answer
}

// stateOn returns an unknown state if the node gives no answer.
func (f *Finder) stateOn(ctx context.Context, e *view.Engine, use Use) hostpath.State {
	return append(f.ask(ctx, e, []Use{use}), hostpath.State{})[0]
}

// with returns a copy of the survey that has a node's later answer.
func (s *survey) with(e *view.Engine, state hostpath.State, answered bool) *survey {
	if was, had := s.states[e]; was == state && had == answered {
		return s
	}
	later := &survey{states: maps.Clone(s.states), down: s.down, taken: s.taken}
	later.silent = slices.DeleteFunc(slices.Clone(s.silent), func(other *view.Engine) bool { return other == e })
	if later.states[e] = state; !answered {
		delete(later.states, e)
		later.silent = append(later.silent, e)
	}
	return later
}

// where returns the nodes whose answers match.
func (s *survey) where(matches func(hostpath.State) bool) (nodes []*view.Engine) {
	for e, state := range s.states {
		if matches(state) {
			nodes = append(nodes, e)
		}
	}
	return nodes
}

// isShared reports whether a node's files are on storage that other nodes can mount too.
func (s *survey) isShared(state hostpath.State) bool {
	isSame := func(other hostpath.State) bool { return other.ID == state.ID }
	return state.Network || state.ID != 0 && len(s.where(isSame)) > 1
}

// isOneFolder reports whether all nodes that have the path share one folder. A node that does not answer is then
// assumed to have no other.
func (s *survey) isOneFolder() bool {
	existing := s.where(hostpath.State.Exists)
	return len(existing) > 0 && s.isShared(s.states[existing[0]]) &&
		len(s.withAlike(existing[:1], false)) == len(existing)
}

// hasCopies reports whether another node has a copy of a node's files.
func (s *survey) hasCopies(state hostpath.State) bool {
	isCopy := func(other hostpath.State) bool { return other.Digest == state.Digest }
	return state.Digest != 0 && len(s.where(isCopy)) > 1
}

// otherThan returns the nodes that have files, but not those which e has.
func (s *survey) otherThan(e *view.Engine) []*view.Engine {
	others := s.where(func(state hostpath.State) bool { return holdsFiles(state) && !alike(state, s.states[e], true) })
	return slices.DeleteFunc(others, func(other *view.Engine) bool { return other == e })
}

// mayHoldFiles is true of a path that is not empty. An agent of the first release never reports a path as empty.
func mayHoldFiles(state hostpath.State) bool { return state.Exists() && !state.Empty }

func holdsFiles(state hostpath.State) bool { return mayHoldFiles(state) && state.ID != 0 }

// isUncompared reports whether a node has the path, and an agent that cannot tell what is there.
func isUncompared(state hostpath.State) bool { return state == hostpath.State{Known: true} }

func isUnknown(state hostpath.State) bool { return !state.Known }

// alike reports whether two nodes would give a container the same files. Equal copies count only if copies is set.
func alike(a, b hostpath.State, copies bool) bool {
	return a.ID != 0 && a.ID == b.ID || copies && a.Digest != 0 && a.Digest == b.Digest
}
