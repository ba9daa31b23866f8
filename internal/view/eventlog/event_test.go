package eventlog

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view"
)

func alpha() *view.Engine {
	return view.NewPool(view.Policy{}).New("ID-A", "alpha", "192.0.2.1:2375", nil)
}

func sent(t *testing.T, raw string) *view.Event {
	t.Helper()
	event := &view.Event{Raw: raw}
	if err := json.Unmarshal([]byte(raw), &event.Message); err != nil {
		t.Fatal(err)
	}
	return event
}

// expectFields takes encoded values by path, and "" for a field that must be absent.
func expectFields(t *testing.T, event *Event, fields map[string]string) {
	t.Helper()
	document := event.JSON()
	for path, want := range fields {
		if got := gjson.Get(document, path).Raw; got != want {
			t.Errorf("%s is %q, want %q, in %s", path, got, want, document)
		}
	}
}

func TestContainerEventNamesItsNodeAndKeepsTheRest(t *testing.T) {
	original := sent(t, `{"from":"nginx","Type":"container","Action":"start","timeNano":1700000000123456789,"Novel":[1.10],
		"Actor":{"ID":"c0ffee","Novel":true,"Attributes":{"name":"web","node.name":"from a label"}}}`)
	expectFields(t, FromEngine(alpha(), original), map[string]string{
		`from`:                         `"nginx node:alpha"`,
		`node.Name`:                    `"alpha"`,
		`node.Id`:                      `"ID-A"`,
		`node.Addr`:                    `"192.0.2.1:2375"`,
		`Actor.Attributes.node\.name`:  `"alpha"`,
		`Actor.Attributes.node\.id`:    `"ID-A"`,
		`Actor.Attributes.shoal\.node`: `"alpha"`,
		`Actor.Attributes.name`:        `"web"`,
		`Actor.Novel`:                  `true`,
		`Novel`:                        `[1.10]`,
		`timeNano`:                     `1700000000123456789`,
	})
	if got := original.Actor.Attributes; len(got) != 2 {
		t.Errorf("the engine's own event was changed: %v", got)
	}
}

func TestOtherEventsGainNoContainerFields(t *testing.T) {
	event := FromEngine(alpha(), sent(t, `{"Type":"volume","Action":"create","Actor":{"ID":"data","Attributes":null}}`))
	expectFields(t, event, map[string]string{
		`Actor.Attributes.node\.name`: `"alpha"`, `Actor.Attributes.shoal\.node`: ``, `from`: ``,
	})
}

func TestNodeEventHasClassicSwarmsShape(t *testing.T) {
	event := AboutNode(alpha(), NodeConnected)
	expectFields(t, event, map[string]string{
		`Type`: `"swarm"`, `Action`: `"engine_connect"`, `status`: `"engine_connect"`, `from`: `"swarm node:alpha"`,
	})
	if !event.Is("swarm", NodeConnected) || event.Is("swarm", NodeDisconnected) || event.Is("container", NodeConnected) {
		t.Error("Is does not go by both type and action")
	}
}
