package eventlog

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// What happens to nodes, in Classic Swarm's words.
const (
	NodeConnected    events.Action = "engine_connect"
	NodeDisconnected events.Action = "engine_disconnect"
	NodeReconnected  events.Action = "engine_reconnect"
)

// Event is an event of the cluster. It never changes.
type Event struct {
	message  events.Message // without its attributes
	raw      string
	received time.Time
	node     origin // zero for an event of no node

	// Most events have no reader, so their attributes stay encoded until one asks.
	describe  sync.Once
	described *events.Message
}

type origin struct {
	Name string
	ID   string `json:"Id"`
	Addr string
	IP   string `json:"Ip"`
}

// FromEngine turns an engine's event into an event of the cluster, which has public IDs and names the node.
func FromEngine(e *view.Engine, event *view.Event) *Event {
	status := e.Status()
	message := event.Message
	message.Actor = events.Actor{ID: e.Mirror.IDs.Public(message.Actor.ID)}
	node := origin{Name: status.Name, ID: e.ID, Addr: status.Addr, IP: status.IP.String()}
	return &Event{message: message, raw: e.Mirror.IDs.Replace(event.Raw), received: event.Received, node: node}
}

// whole returns the message with its own attributes, and with those that name its node.
func (e *Event) whole() *events.Message {
	e.describe.Do(func() {
		attributes := engine.StringMap(gjson.Get(e.raw, "Actor.Attributes"))
		if node := e.node; node.ID != "" {
			attributes["node.name"], attributes["node.id"] = node.Name, node.ID
			attributes["node.addr"], attributes["node.ip"] = node.Addr, node.IP
		}
		if e.message.Type == events.ContainerEventType {
			attributes[label.Node] = e.node.Name
			if asked := attributes[label.Image]; asked != "" {
				attributes["image"] = asked
			}
		}
		maps.DeleteFunc(attributes, present.IsHidden)
		e.described = new(e.message)
		e.described.Actor.Attributes = attributes
	})
	return e.described
}

// happeningNow returns the message of an event that the manager itself reports.
func happeningNow(kind events.Type, action events.Action, actor events.Actor) (events.Message, time.Time) {
	now := time.Now()
	return events.Message{
		Type: kind, Action: action, Actor: actor, Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
	}, now
}

// AboutVolume returns the event that says what has just happened to a local volume that is on no node yet.
func AboutVolume(name string, action events.Action) *Event {
	volume := events.Actor{ID: name, Attributes: map[string]string{"driver": "local"}}
	message, now := happeningNow(events.VolumeEventType, action, volume)
	return &Event{message: message, raw: rawjson.Encode(message), received: now}
}

// AboutNode returns the event that says what has just happened to a node.
func AboutNode(e *view.Engine, action events.Action) *Event {
	message, now := happeningNow("swarm", action, events.Actor{})
	document := rawjson.From(gjson.Parse(rawjson.Encode(message)))
	document.Set("status", rawjson.Encode(action))
	document.Set("from", `"swarm"`)
	return FromEngine(e, &view.Event{Message: message, Raw: document.String(), Received: now})
}

// AboutMove returns the event that says that a container or a volume has just moved.
func AboutMove(from, to *view.Engine, kind, id, name string) *Event {
	moved := events.Actor{ID: id, Attributes: map[string]string{"name": name, "from": from.Name(), "to": to.Name()}}
	message, now := happeningNow("swarm", events.Action(kind+"_move"), moved)
	return FromEngine(to, &view.Event{Message: message, Raw: rawjson.Encode(message), Received: now})
}

// Is reports whether the event is of the given type and action.
func (e *Event) Is(kind events.Type, action events.Action) bool {
	return e.message.Type == kind && e.message.Action == action
}

var askedImagePath = "Actor.Attributes." + gjson.Escape(label.Image)

// JSON encodes the event for clients. It is not done in advance, since most events are never sent to a client.
func (e *Event) JSON() string {
	document := rawjson.From(gjson.Parse(e.raw))
	document.Edit("Actor", func(actor *rawjson.Object) {
		actor.Set("Attributes", rawjson.Encode(e.whole().Actor.Attributes))
	})
	if from := document.Get("from"); from.Exists() {
		asked := cmp.Or(gjson.Get(e.raw, askedImagePath).Str, from.Str)
		document.Set("from", rawjson.Encode(asked+" node:"+e.node.Name))
	}
	document.Set("node", rawjson.Encode(e.node))
	return document.String()
}
