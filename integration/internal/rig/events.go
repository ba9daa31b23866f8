package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// An EventStream is docker events.
type EventStream struct {
	*Stream
	decoder *json.Decoder
}

// Events follows events from now on, with filters written as key=value.
func (c *Client) Events(filter ...string) EventStream {
	c.t.Helper()
	return c.events(url.Values{}, filter)
}

// History returns the events from a moment until now. The stream must end by itself.
func (c *Client) History(since time.Time, filter ...string) []events.Message {
	c.t.Helper()
	stream := c.events(url.Values{"since": {timestamp(since)}, "until": {timestamp(time.Now())}}, filter)
	defer stream.Close()
	var history []events.Message
	for {
		event, err := stream.read()
		if errors.Is(err, io.EOF) {
			return history
		}
		Check(c.t, err)
		history = append(history, event)
	}
}

func (c *Client) events(query url.Values, filter []string) EventStream {
	c.t.Helper()
	encoded, err := filters.ToJSON(Filters(filter...))
	Check(c.t, err)
	query.Set("filters", encoded)
	stream := c.Open("GET /events?%s", query.Encode())
	return EventStream{stream, json.NewDecoder(stream.response.Body)}
}

// Next waits for the next event.
func (s EventStream) Next() events.Message {
	s.t.Helper()
	event, err := s.read()
	Check(s.t, err)
	return event
}

func (s EventStream) read() (event events.Message, err error) {
	defer time.AfterFunc(timeout, s.Close).Stop()
	err = s.decoder.Decode(&event)
	return event, err
}

func timestamp(t time.Time) string { return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond()) }
