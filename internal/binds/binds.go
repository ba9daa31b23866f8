// Package binds finds the nodes that have the host paths which a container mounts.
package binds

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/inventory"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/tie"
)

const askTimeout = 3 * time.Second

// ErrNotThere says that a node is not known to have all the paths, so that the
// others must be surveyed.
var ErrNotThere = errors.New("the node may lack a bind mount's path")

// Finder is safe for concurrent use.
type Finder struct {
	Engines    *roster.Roster
	Containers *inventory.Inventory
	Agents     *agent.Client // nil in a cluster without agents
}

// Assume returns a tie that costs one question, to the chosen node, and fails
// with ErrNotThere unless that has the paths. Most paths are on every node.
func (f *Finder) Assume(paths []string) tie.Tie {
	return tie.Tie{Subject: "paths", Settle: func(ctx context.Context, e *engine.Engine) error {
		if slices.ContainsFunc(f.ask(ctx, e, paths), func(p agent.Presence) bool { return !has(p) }) {
			return ErrNotThere
		}
		return nil
	}}
}

// Having returns the IDs of the healthy nodes that have all the paths. Without agents to
// ask, every node is taken to.
func (f *Finder) Having(ctx context.Context, paths []string) map[string]bool {
	engines := f.Engines.Healthy()
	answers, _ := fanout.Map(engines, roster.Concurrency, func(e *engine.Engine) ([]agent.Presence, error) {
		return f.ask(ctx, e, paths), nil
	})
	having := map[string]bool{}
	for i, e := range engines {
		having[e.ID] = f.Agents == nil || !slices.ContainsFunc(answers[i], func(p agent.Presence) bool { return !has(p) })
	}
	return having
}

// Survey is where some paths are.
type Survey struct {
	Ties []tie.Tie
	// unsure has the paths that no node is known to have, though one may.
	unsure []string
}

// Survey asks every node about the paths.
func (f *Finder) Survey(ctx context.Context, paths []string) *Survey {
	engines := f.Engines.All()
	answers, _ := fanout.Map(engines, roster.Concurrency, func(e *engine.Engine) ([]agent.Presence, error) {
		return f.ask(ctx, e, paths), nil
	})
	var survey Survey
	for i, path := range paths {
		// The nodes by how much of the path they lack. Those that cannot tell are apart.
		byMissing, unknown := map[int][]*engine.Engine{}, []*engine.Engine(nil)
		for j, e := range engines {
			if presence := answers[j][i]; presence.Known {
				byMissing[presence.Missing] = append(byMissing[presence.Missing], e)
			} else {
				unknown = append(unknown, e)
			}
		}
		survey.Ties = append(survey.Ties, f.tiesFor(path, byMissing, unknown)...)
		if len(byMissing[0]) == 0 && len(unknown) > 0 && len(engines) > 1 {
			survey.unsure = append(survey.unsure, path)
		}
	}
	return &survey
}

func (f *Finder) tiesFor(path string, byMissing map[int][]*engine.Engine, unknown []*engine.Engine) []tie.Tie {
	t := tie.Tie{Subject: "path " + path, Strength: tie.Alike, WayOut: "make the path on the node where you need it"}
	switch {
	case len(byMissing[0]) > 0:
		t.Nodes = func() []*engine.Engine { return byMissing[0] }
		return []tie.Tie{t}
	case slices.ContainsFunc(unknown, (*engine.Engine).Healthy):
		// It may be everywhere, as a socket is. Following its other users would
		// then heap them all on one node, so only those that lack it are ruled out.
		if !slices.ContainsFunc(f.Containers.UsingPath(path), func(user *engine.Container) bool { return slices.Contains(unknown, user.Engine) }) {
			return nil
		}
		t.Nodes = func() []*engine.Engine { return unknown }
		return []tie.Tie{t}
	}
	// The engine will make it when the container starts, so later users follow
	// that container. The first goes where the most of the path exists.
	t.Nodes = func() []*engine.Engine { return roster.Of(f.Containers.UsingPath(path)) }
	if len(byMissing) < 2 {
		return []tie.Tie{t}
	}
	nearest := byMissing[slices.Min(slices.Collect(maps.Keys(byMissing)))]
	return []tie.Tie{t, {Subject: "parent of " + path, Strength: tie.Preferred, Nodes: func() []*engine.Engine { return nearest }}}
}

// Warning returns what the client should know of a container placed on e, if anything.
func (s *Survey) Warning(e *engine.Engine) string {
	if len(s.unsure) == 0 {
		return ""
	}
	return fmt.Sprintf("it is not known which node has %s: this container is on %s, and mounts what is there (choose with -e constraint:node==NAME)",
		strings.Join(s.unsure, ", "), e.Name())
}

// ask returns an unknown presence for each path if there is no agent to answer.
func (f *Finder) ask(ctx context.Context, e *engine.Engine, paths []string) []agent.Presence {
	if status := e.Status(); f.Agents != nil && status.State == engine.Healthy {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		if answer, err := f.Agents.LookUpPaths(ctx, e.ID, status.Addr, status.RootDir, paths); err == nil {
			return answer
		}
	}
	return make([]agent.Presence, len(paths))
}

func has(p agent.Presence) bool { return p.Known && p.Missing == 0 }
