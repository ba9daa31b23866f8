package doctor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

const fixNotDocker = "Install Docker Engine there, and name it in --engine or in the list of engines."

func (c Cluster) examineEngines(ctx context.Context, found *findings, reached map[string]reach) {
	_ = fanout.Each(c.Engines.Healthy(), view.Concurrency, func(e *view.Engine) error {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		return e.RefreshInfo(ctx) // if this fails, the previous information is used
	})

	byEngineID := map[string][]*view.Engine{}
	for _, e := range c.Engines.All() {
		status := e.Status()
		name := cmp.Or(status.Name, status.Addr)
		if status.State != view.Healthy {
			if status.Err != nil && reached[e.ID] != explained {
				c.explainFailure(found, name, status.Err, reached[e.ID])
			}
			continue
		}
		if status.EngineID != "" {
			byEngineID[status.EngineID] = append(byEngineID[status.EngineID], e)
		}
		if err := status.Trouble.Err; err != nil { // it answers pings, but failed to run a container and has run none since
			found.add(failing, status.Name, "Free its disk, or read Docker's log there and restart Docker. "+
				"It is tried again by itself; to try it now, run a container with `-e constraint:node=="+status.Name+"`.",
				"%v", err)
		}
		if lag := status.ClockLag; lag != 0 {
			direction := "behind"
			if lag < 0 {
				direction = "ahead of"
			}
			found.add(clock, name, "Turn on time synchronisation there and on the managers, as with `timedatectl set-ntp true`.",
				"its clock is %s %s the manager's", lag.Abs().Round(time.Second), direction)
		}
	}
	for id, engines := range byEngineID {
		if len(engines) > 1 {
			found.add(clone, view.Names(engines),
				"On the cloned machine, stop Docker and delete /var/lib/docker/engine-id (before Docker 23, /etc/docker/key.json).",
				"these nodes have the same engine ID, %s", id)
		}
	}
}

func (c Cluster) explainFailure(found *findings, name string, err error, agentState reach) {
	switch {
	case errors.Is(err, engine.ErrTooOld):
		found.add(engineOld, name, "Upgrade Docker there.", "%v", err)
	case errors.Is(err, agent.ErrNotDocker):
		found.add(engineDown, name, fixNotDocker, "%v", err)
	case errors.Is(err, view.ErrDuplicate):
		found.add(clone, name, "Stop the second agent and remove its node, or take the second address off the list.",
			"%v", err)
	case errors.Is(err, agent.ErrUninvited):
		found.add(token, name, fixToken, "its join token has been rotated away, so it is not admitted")
	case errors.Is(err, limit.ErrMembers):
		found.add(memberLimit, name, "Remove the nodes that are gone with `docker node rm`.", "%v", err)
	case c.Agents == nil:
		found.add(engineDown, name, "Start Docker there, and check that it listens at that address, "+
			"with the TLS that the manager's --tls flags expect.", "%v", err)
	case agentState == answers:
		found.add(engineDown, name, fixEngine, "%v", err)
	default:
		found.add(nodeDown, name, "Start the machine and its agent, and run `shoal doctor` there. "+
			"If it is gone for good, remove it with `docker node rm`.", "%v", err)
	}
}
