package move

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
)

// This file finds out whether somebody has gone round the manager to change an original since it was copied.

// digestOf names a container's last run, and a time on its engine's clock. Its files and logs change only in a run, or
// by a docker cp, of which the engine has an event.
func digestOf(c *view.Container, now time.Time) string {
	return strconv.FormatInt(c.RunStamp, 10) + "@" + engine.Timestamp(now)
}

// timeOn asks an engine for its time. An estimate could put a client's last docker cp after the start of the move.
func timeOn(ctx context.Context, e *view.Engine) (time.Time, error) {
	info, err := engine.Decode[struct{ SystemTime time.Time }](ctx, e, engine.Call{Path: "/info"})
	return info.SystemTime, err
}

// isAsCopied misses a docker cp if the engine has forgotten its event, as it does in a restart.
func isAsCopied(ctx context.Context, c *view.Container, digest string) (bool, error) {
	run, since, _ := strings.Cut(digest, "@")
	if c.State.Running() || run != strconv.FormatInt(c.RunStamp, 10) {
		return false, nil
	}
	writes, err := c.History(ctx, since, events.ActionExtractToDir)
	return err == nil && len(writes) == 0, err
}

func (m *Mover) volumeIsAsCopied(ctx context.Context, e *view.Engine, name, digest string) (bool, error) {
	weight, err := m.Agents.Weigh(ctx, agentOf(e), agent.Cargo{Volume: name}, 0)
	return err == nil && weight.Digest == digest, err
}
