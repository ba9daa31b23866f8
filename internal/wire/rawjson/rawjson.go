// Package rawjson edits JSON objects without decoding what it does not touch.
//
// Clients and engines may be newer than Shoal. Fields that it has never heard
// of, their order, and numbers too large for a float all pass through.
//
// Neither a map of json.RawMessage nor tidwall/sjson serves: the first loses the order, and both
// match keys by their exact case, which an engine does not.
package rawjson

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Object is a JSON object whose values stay encoded. Keys match in any case,
// as they do when an engine decodes a request. The zero value is empty.
type Object struct {
	members []member
}

type member struct {
	key    string
	rawKey string
	value  string
}

// Parse splits data, which must be a JSON object, into its members.
func Parse(data []byte) (Object, error) {
	if !Valid(data) {
		return Object{}, errors.New("malformed JSON")
	}
	value := gjson.ParseBytes(data)
	if !value.IsObject() {
		return Object{}, errors.New("not a JSON object")
	}
	return From(value), nil
}

// From splits a value that is known to be well formed. Anything but an object
// gives an empty one.
func From(value gjson.Result) (o Object) {
	o.append(value)
	return o
}

func (o *Object) append(object gjson.Result) {
	if !object.IsObject() {
		return
	}
	members := make([]member, 0, 32) // This stays on the stack.
	for key, value := range object.ForEach {
		members = append(members, member{key.Str, key.Raw, value.Raw})
	}
	o.members = append(o.members, members...)
}

// Get returns the value of key. Of repeated keys the last one counts.
func (o *Object) Get(key string) gjson.Result {
	for _, m := range slices.Backward(o.members) {
		if m.is(key) {
			return gjson.Parse(m.value)
		}
	}
	return gjson.Result{}
}

// Set gives key an encoded value, in the place that the key already has.
func (o *Object) Set(key, value string) {
	updated := member{key, string(gjson.AppendJSONString(nil, key)), value}
	at := slices.IndexFunc(o.members, func(m member) bool { return m.is(key) })
	if at < 0 {
		o.members = slices.Concat(o.members, []member{updated})
		return
	}
	o.Delete(key)
	o.members = slices.Insert(o.members, at, updated)
}

// Edit lets change rewrite the object under key, which is made if it is absent.
func (o *Object) Edit(key string, change func(*Object)) {
	inner := o.inner(key)
	change(&inner)
	o.Set(key, inner.String())
}

// GetObject is Get for an object, and gives an empty one if there is none.
func (o *Object) GetObject(key string) gjson.Result {
	inner := o.inner(key)
	return gjson.Parse(inner.String())
}

// inner merges the objects under a repeated key, and starts again after a null, as encoding/json does.
func (o *Object) inner(key string) (inner Object) {
	for _, m := range o.members {
		if m.is(key) && m.value == "null" {
			inner = Object{}
		} else if m.is(key) {
			inner.append(gjson.Parse(m.value))
		}
	}
	return inner
}

// Delete removes keys. Like Set, it leaves copies of the object as they were.
func (o *Object) Delete(keys ...string) {
	o.members = slices.DeleteFunc(slices.Clone(o.members), func(m member) bool { return slices.ContainsFunc(keys, m.is) })
}

// String encodes the object.
func (o *Object) String() string {
	size := len("{}")
	for _, m := range o.members {
		size += len(m.rawKey) + len(m.value) + len(":,")
	}
	var b strings.Builder
	b.Grow(size)
	b.WriteByte('{')
	for i, m := range o.members {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(m.rawKey)
		b.WriteByte(':')
		b.WriteString(m.value)
	}
	b.WriteByte('}')
	return b.String()
}

func (m member) is(key string) bool { return strings.EqualFold(m.key, key) }

// Array joins encoded values into an array.
func Array(values []string) string { return "[" + strings.Join(values, ",") + "]" }

// Encode encodes plain data, for which encoding cannot fail.
func Encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// Strings is Encode for labels and the like, at a fraction of its cost.
func Strings(values map[string]string) string {
	keys := slices.AppendSeq(make([]string, 0, 16), maps.Keys(values)) // This stays on the stack, as does the buffer.
	slices.Sort(keys)
	encoded := append(make([]byte, 0, 1<<10), '{')
	for i, key := range keys {
		if i > 0 {
			encoded = append(encoded, ',')
		}
		encoded = gjson.AppendJSONString(append(gjson.AppendJSONString(encoded, key), ':'), values[key])
	}
	return string(append(encoded, '}'))
}
