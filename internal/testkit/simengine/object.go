package simengine

import (
	"encoding/json"
	"fmt"
	"maps"
)

// An object is a JSON object whose values stay as they were sent.
type object map[string]json.RawMessage

// objectOf returns the fields of a struct.
func objectOf(v any) object {
	var fields object
	if err := json.Unmarshal(encode(v), &fields); err != nil {
		panic(fmt.Sprintf("simengine: %T is not an object: %v", v, err))
	}
	return fields
}

// with sets the fields of other in o, and returns o.
func (o object) with(other object) object {
	maps.Copy(o, other)
	return o
}

// overlay encodes a struct with some fields added or replaced.
func overlay(v any, fields object) json.RawMessage {
	if len(fields) == 0 {
		return encode(v)
	}
	return encode(objectOf(v).with(fields))
}

// encode marshals a value that the package itself built, and so cannot fail.
func encode(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("simengine: encode %T: %v", v, err))
	}
	return data
}

// orEmpty is for the places where an engine says [] and not null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
