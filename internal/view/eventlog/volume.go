package eventlog

import (
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// AboutVolume returns the event that says what has just happened to a local
// volume that is on no node yet.
func AboutVolume(name string, action events.Action) *Event {
	now := time.Now()
	message := events.Message{
		Type: events.VolumeEventType, Action: action, Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
		Actor: events.Actor{ID: name, Attributes: map[string]string{"driver": "local"}},
	}
	return &Event{message: message, raw: rawjson.Encode(message), received: now}
}
