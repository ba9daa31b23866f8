package eventlog

import (
	"slices"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// Filter selects events by an engine's rules. The zero value passes all.
type Filter struct{ filters.Args }

// actorKeys are the filters that select an actor by the beginning of its ID or name. As on an engine, they ignore the
// event's type.
var actorKeys = []string{"container", "volume", "network", "daemon", "plugin", "service", "secret", "config"}

func (f Filter) passes(event *events.Message) bool {
	if f.Len() == 0 {
		return true
	}
	attributes := event.Actor.Attributes
	missesActor := func(key string) bool {
		return !f.FuzzyMatch(key, event.Actor.ID) && !f.FuzzyMatch(key, attributes["name"])
	}
	return f.ExactMatch("type", string(event.Type)) &&
		f.ExactMatch("scope", event.Scope) &&
		f.MatchKVList("label", attributes) &&
		(f.ExactMatch("node", attributes["node.name"]) || f.ExactMatch("node", attributes["node.id"])) &&
		f.passesAction(event.Action) &&
		f.passesImage(event) &&
		!slices.ContainsFunc(actorKeys, missesActor)
}

// passesAction matches actions whole. As on an engine, it matches them all by prefix if the filter names an action
// that has details after a colon, such as "health_status: healthy".
func (f Filter) passesAction(action events.Action) bool {
	for _, detailed := range []events.Action{events.ActionHealthStatus, events.ActionExecCreate, events.ActionExecStart} {
		if f.ExactMatch("event", string(detailed)) {
			return f.FuzzyMatch("event", string(action))
		}
	}
	return f.ExactMatch("event", string(action))
}

func (f Filter) passesImage(event *events.Message) bool {
	if !f.Contains("image") {
		return true
	}
	name := event.Actor.Attributes["image"]
	if event.Type == events.ImageEventType {
		name = event.Actor.Attributes["name"]
	}
	return slices.ContainsFunc([]string{event.Actor.ID, name}, func(image string) bool {
		parsed, err := reference.ParseNormalizedNamed(image)
		return f.ExactMatch("image", image) || err == nil && f.ExactMatch("image", reference.FamiliarName(parsed))
	})
}
