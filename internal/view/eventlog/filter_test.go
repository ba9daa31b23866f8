package eventlog

import (
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func TestFilters(t *testing.T) {
	type attributes = map[string]string
	web := events.Actor{ID: "c0ffee", Attributes: attributes{
		"name": "web", "image": "nginx:1.27", "tier": "front", "node.name": "alpha", "node.id": "ID-A",
	}}
	history := []struct {
		name   string
		kind   events.Type
		action events.Action
		actor  events.Actor
	}{
		{"start", "container", "start", web},
		{"health", "container", "health_status: healthy", web},
		{"exec", "container", "exec_start: sh -c true", web},
		{"pull", "image", "pull", events.Actor{
			ID: "nginx:1.28", Attributes: attributes{"name": "nginx", "node.name": "alpha-2"},
		}},
		{"tag", "image", "tag", events.Actor{ID: "sha256:abc", Attributes: attributes{"name": "localhost:5000/app:v1"}}},
		{"volume", "volume", "create", events.Actor{ID: "web-data"}},
	}
	for _, tc := range []struct{ name, filters, want string }{
		{"none", "", "start health exec pull tag volume"},
		{"an unknown key is ignored", "colour=red", "start health exec pull tag volume"},
		{"values are alternatives", "type=image type=volume", "pull tag volume"},
		{"keys must all hold", "type=image event=pull event=start", "pull"},
		{"scope", "scope=swarm", ""},
		{"an action is matched whole", "event=sta", ""},
		{"an action with details", "event=health_status event=exec_start", "health exec"},
		{"an action with details makes prefixes of the others", "event=health_status event=sta", "start health"},
		{"the start of an ID", "container=c0f", "start health exec"},
		{"the start of a name, whatever the type", "container=we", "start health exec volume"},
		{"the middle of a name", "container=eb", ""},
		{"volume", "volume=web-", "volume"},
		{"an image without its tag", "image=nginx", "start health exec pull"},
		{"an image with its tag", "image=nginx:1.27", "start health exec"},
		{"a registry's port is no tag", "image=localhost:5000/app", "tag"},
		{"a label by key and by value", "label=tier label=tier=front", "start health exec"},
		{"labels must all hold", "label=tier label=absent", ""},
		{"a node by its whole name", "node=alpha", "start health exec"},
		{"a node by ID", "node=ID-A", "start health exec"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			args := filters.NewArgs()
			for term := range strings.FieldsSeq(tc.filters) {
				key, value, _ := strings.Cut(term, "=")
				args.Add(key, value)
			}
			var log Log
			names := map[*Event]string{}
			for _, h := range history {
				message := events.Message{Type: h.kind, Action: h.action, Actor: h.actor, Scope: "local"}
				event := &Event{message: message, raw: rawjson.Encode(events.Message{Actor: h.actor})}
				names[event] = h.name
				log.Append(event)
			}
			var passed []string
			query := Query{Until: time.Unix(1, 0), Filter: Filter{args}}
			err := log.Subscribe(query).Follow(t.Context(), func(batch []*Event) error {
				for _, event := range batch {
					passed = append(passed, names[event])
				}
				return nil
			})
			if got := strings.Join(passed, " "); got != tc.want || err != nil {
				t.Errorf("%q passes %q, %v; want %q", tc.filters, got, err, tc.want)
			}
		})
	}
}
