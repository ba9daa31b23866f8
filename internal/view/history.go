package view

import (
	"bytes"
	"context"
	"net/url"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// History asks the container's engine which of some actions it has had, in order, since an [engine.Timestamp] on that
// engine's clock. An engine remembers only its latest events, and none from before a restart.
func (c *Container) History(ctx context.Context, since string, of ...events.Action) (had []events.Action, err error) {
	filters := map[string][]string{"container": {c.ID}}
	for _, action := range of {
		filters["event"] = append(filters["event"], string(action))
	}
	until := max(since, engine.Timestamp(time.Now().Add(-c.Engine.Status().ClockLag)))
	query := url.Values{"since": {since}, "until": {until}, "filters": {rawjson.Encode(filters)}}
	lines, err := c.Engine.Fetch(ctx, engine.Call{Path: "/events", Query: query})
	for line := range bytes.Lines(lines) { // A garbled line counts too, as it must not pass for silence.
		had = append(had, events.Action(gjson.GetBytes(line, "Action").Str))
	}
	return had, err
}
