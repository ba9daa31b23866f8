package present

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// This file has both directions of a create: Compare notes what Shoal changes on the way to an engine, and Undo
// changes it back on the way out.

// Changes are what Shoal has changed in a container's request, the earliest first. The container keeps them in
// label.Asked, so no key may be renamed.
type Changes []Change

// A Change is one value that the engine was not given as it was asked for.
type Change struct {
	// At is its path in an inspect, in keys and indexes.
	At []string `json:"at"`
	// Asked is empty if Shoal has added the value, and Sent is empty if Shoal has taken it out.
	Asked json.RawMessage `json:"asked,omitempty"`
	Sent  json.RawMessage `json:"sent,omitempty"`
}

// ReadChanges decodes the value of label.Asked. It gives no changes for one that is malformed.
func ReadChanges(text string) (changes Changes) {
	if text == "" || json.Unmarshal([]byte(text), &changes) != nil {
		return nil
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return len(c.At) == 0 })
}

// String encodes the changes for label.Asked.
func (cs Changes) String() string { return rawjson.Encode(cs) }

// Compare returns the smallest changes that turn asked into sent, which are the values at a path. What the two have
// in common is not repeated, since it may be a secret.
func Compare(asked, sent gjson.Result, at ...string) (changes Changes) {
	below := func(step string) []string { return append(slices.Clip(at), step) }
	switch {
	case asked.Raw == sent.Raw:
	case asked.IsObject() && sent.IsObject():
		was, is := asked.Map(), sent.Map()
		for key, value := range asked.ForEach {
			changes = append(changes, Compare(value, is[key.Str], below(key.Str)...)...)
		}
		for key, value := range sent.ForEach {
			if !was[key.Str].Exists() {
				changes = append(changes, Compare(gjson.Result{}, value, below(key.Str)...)...)
			}
		}
	case asked.IsArray() && sent.IsArray() && asked.Get("#").Num == sent.Get("#").Num:
		is := sent.Array()
		for i, element := range asked.Array() {
			changes = append(changes, Compare(element, is[i], below(strconv.Itoa(i))...)...)
		}
	default:
		changes = Changes{{At: at, Asked: json.RawMessage(asked.Raw), Sent: json.RawMessage(sent.Raw)}}
	}
	return changes
}

// Undo returns a container's inspect, or its list entry, with the values that were asked for. It leaves alone a value
// that is no longer the one that was sent, as after a `docker update`, or that the engine shows in a form of its own.
func (cs Changes) Undo(document gjson.Result) gjson.Result {
	if len(cs) == 0 {
		return document
	}
	return gjson.Parse(cs.undo(document.Raw, 0))
}

// undo undoes changes whose paths all lead to value in their first depth steps. An empty value is an absent one.
func (cs Changes) undo(value string, depth int) string {
	for end := len(cs); end > 0; {
		start := end
		for start > 0 && len(cs[start-1].At) > depth {
			start--
		}
		if start < end {
			value, end = cs[start:end].undoWithin(gjson.Parse(value), depth), start
		} else if end--; sameJSON(value, string(cs[end].Sent)) {
			value = string(cs[end].Asked)
		}
	}
	return value
}

// undoWithin undoes changes to the members or the elements of a value. It makes one pass for all of them, since a
// range of ports gives thousands.
func (cs Changes) undoWithin(value gjson.Result, depth int) string {
	var steps []string
	byStep := map[string]Changes{}
	for _, c := range cs {
		if step := c.At[depth]; byStep[step] == nil {
			steps = append(steps, step)
		}
		byStep[c.At[depth]] = append(byStep[c.At[depth]], c)
	}
	switch {
	case value.IsObject():
		members := []byte("{")
		add := func(key, value string) {
			if value = byStep[key].undo(value, depth+1); value != "" {
				members = append(append(append(gjson.AppendJSONString(members, key), ':'), value...), ',')
			}
			delete(byStep, key)
		}
		for key, member := range value.ForEach {
			add(key.Str, member.Raw)
		}
		for _, key := range steps {
			add(key, "")
		}
		return string(members[:max(len(members)-1, 1)]) + "}"
	case value.IsArray(), value.Raw == "null":
		var elements []string
		for left := value.Array(); ; {
			changes := byStep[strconv.Itoa(len(elements))]
			switch {
			case len(changes) > 0 && len(changes[0].At) == depth+1 && len(changes[0].Sent) == 0: // It was taken out.
				elements = append(elements, cmp.Or(string(changes[0].Asked), "null"))
			case len(left) > 0:
				elements, left = append(elements, cmp.Or(changes.undo(left[0].Raw, depth+1), "null")), left[1:]
			case len(elements) > 0:
				return rawjson.Array(elements)
			default:
				return value.Raw
			}
		}
	}
	return value.Raw
}

func sameJSON(a, b string) bool {
	return a == b || a != "" && b != "" && reflect.DeepEqual(gjson.Parse(a).Value(), gjson.Parse(b).Value())
}
