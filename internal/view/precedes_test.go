package view

import (
	"testing"
	"time"
)

func TestWhetherAnEventPrecedesATime(t *testing.T) {
	const skew = time.Hour
	at := func(second int64) time.Time { return time.Unix(1e9+second, 0) }
	for name, test := range map[string]struct {
		opened, happened, received int64
		want                       bool
	}{
		"it arrived before":           {0, 9, 9, true},
		"it arrived after":            {0, 10, 11, false},
		"it was replayed":             {20, 9, 20, true},
		"it was replayed, but is new": {20, 12, 20, false},
		"it is live on a new stream":  {20, 30, 30, false},
	} {
		event := Event{Received: at(test.received), stream: opening{at(test.opened), at(test.opened).Add(skew)}}
		if event.TimeNano = at(test.happened).Add(skew).UnixNano(); event.Precedes(at(10)) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}
