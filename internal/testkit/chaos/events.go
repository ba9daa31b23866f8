package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// recordEvents records what a node's engine announces until ctx ends. It listens at the
// engine's own socket, so it hears the events even while the host is cut off or its agent is down.
func (n *node) recordEvents(ctx context.Context, record *recorder) {
	wanted := filters.NewArgs(filters.Arg("type", string(events.ContainerEventType)))
	for _, action := range []events.Action{
		events.ActionCreate, events.ActionStart, events.ActionDie, events.ActionRename, events.ActionDestroy,
	} {
		wanted.Add("event", string(action))
	}
	// An engine that has booted replays what happened before this connection was made.
	for since := record.began; pace.Pause(ctx, 50*time.Millisecond); {
		messages, broken := n.api.Events(ctx,
			events.ListOptions{Filters: wanted, Since: fmt.Sprintf("%d.%09d", since.Unix(), since.Nanosecond())})
		for listening := true; listening; {
			select {
			case m := <-messages:
				at := time.Unix(0, m.TimeNano)
				event := Event{
					at.Sub(record.began), m.Action, n.describe(m.Actor.ID, m.Actor.Attributes["name"], m.Actor.Attributes),
				}
				record.add(func(h *History) { h.Events = append(h.Events, event) })
				since = at.Add(time.Nanosecond)
			case <-broken:
				listening = false
			}
		}
	}
}
