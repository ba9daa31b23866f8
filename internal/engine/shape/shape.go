// Package shape converts the documents of the Engine API from one of its versions to another.
//
// An engine does that itself for the versions that it has. Shoal must do it for the answers that it makes from its
// view, and where a client speaks a version that the engine in question lacks. The package does no I/O, and leaves
// alone the fields that it does not know.
package shape

import (
	"slices"

	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// A Kind of document is described by its changes, oldest first.
type Kind []change

// A change came with a version. Up makes it, and down takes it back. Either is nil if it has nothing to do, or if
// only an engine knows what it would have to add.
type change struct {
	version  string
	up, down edit
}

type edit = func(*rawjson.Object)

// Convert returns a document of one version as another has it.
func (k Kind) Convert(document, from, to string) string { return k.Converter(from, to)(document) }

// Converter is Convert for many documents.
func (k Kind) Converter(from, to string) func(document string) string {
	var edits []edit
	for _, c := range k {
		had, has := !versions.LessThan(from, c.version), !versions.LessThan(to, c.version)
		switch {
		case has && !had && c.up != nil:
			edits = append(edits, c.up)
		case had && !has && c.down != nil:
			edits = slices.Insert(edits, 0, c.down)
		}
	}
	return func(document string) string {
		if len(edits) == 0 {
			return document
		}
		parsed := gjson.Parse(document)
		if !parsed.IsObject() {
			return document
		}
		object := rawjson.From(parsed)
		all(edits...)(&object)
		return object.String()
	}
}

func all(edits ...edit) edit {
	return func(o *rawjson.Object) {
		for _, apply := range edits {
			apply(o)
		}
	}
}

func drop(keys ...string) edit { return func(o *rawjson.Object) { o.Delete(keys...) } }

// dropEmpty drops those of the keys that hold null or an empty string.
func dropEmpty(keys ...string) edit {
	return func(o *rawjson.Object) {
		for _, key := range keys {
			if value := o.Get(key).Raw; value == "null" || value == `""` {
				o.Delete(key)
			}
		}
	}
}

// fill gives a value to those of the keys that are absent.
func fill(value string, keys ...string) edit {
	return func(o *rawjson.Object) {
		for _, key := range keys {
			if !o.Get(key).Exists() {
				o.Set(key, value)
			}
		}
	}
}

// in edits the object under key, if there is one.
func in(key string, edits ...edit) edit {
	return func(o *rawjson.Object) {
		if o.Get(key).IsObject() {
			o.Edit(key, all(edits...))
		}
	}
}

// inEach edits each object in the array or the object under key.
func inEach(key string, apply edit) edit {
	return func(o *rawjson.Object) {
		var elements []string
		for name, member := range o.Get(key).ForEach {
			if name.Type == gjson.String {
				in(key, in(name.Str, apply))(o)
			} else if member.IsObject() {
				element := rawjson.From(member)
				apply(&element)
				elements = append(elements, element.String())
			}
		}
		if len(elements) > 0 {
			o.Set(key, rawjson.Array(elements))
		}
	}
}
