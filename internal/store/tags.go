package store

import (
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
)

// Tag says what a name of an image means. From format 2 the name can also be a registry's
// digest, or the ID of an image that was removed. Putting one with neither Images nor LeftOn
// deletes the record. Its slices are shared: replace them, never edit them.
type Tag struct {
	Name string `json:"name"`
	// Images has at most one image a platform, the last written first.
	Images []TaggedImage `json:"images,omitempty"`
	// LeftOn has the IDs of the nodes that may still have the tag although it
	// was removed.
	LeftOn []string `json:"leftOn,omitempty"`
	// Since is when the name came into use, whatever it has meant since. It is zero if that is not known.
	Since time.Time `json:"since,omitzero" format:"2"`
	// Restored is the At of the last Restoration before the record was written.
	Restored time.Time `json:"restored,omitzero" format:"2"`
}

// TaggedImage is the image that a tag means on one platform.
type TaggedImage struct {
	Platform    string `json:"platform"`
	Fingerprint string `json:"fingerprint"`
	// ID is the one that clients see, whichever ID a node's copy has.
	ID string `json:"id"`
	// InRegistry says that it was pulled or pushed under this tag.
	InRegistry bool `json:"inRegistry,omitempty"`
	// Digest is its ID on the node where it was written, which tells it from any other build.
	Digest string `json:"digest,omitempty" format:"2"`
	// Manifest is the digest of this platform's manifest, if it was written in the containerd store.
	Manifest string `json:"manifest,omitempty" format:"2"`
	// Copies has the other IDs that it got when it was copied between the two image stores.
	Copies []string `json:"copies,omitempty" format:"2"`
}

// Equal reports whether two records of an image say the same.
func (i TaggedImage) Equal(other TaggedImage) bool {
	return i.Platform == other.Platform && i.InRegistry == other.InRegistry &&
		i.Digest == other.Digest && i.Manifest == other.Manifest && slices.Equal(i.keys(), other.keys())
}

// keys returns what the image can be looked up by.
func (i TaggedImage) keys() []string {
	keys := append([]string{i.Fingerprint, i.ID, i.Digest}, i.Copies...)
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// TagTable holds what each name of an image means.
type TagTable struct{ table }

// Get returns the record of a tag, which is empty but for its name if there is none.
func (t TagTable) Get(name string) (tag Tag) {
	t.read(func(st state) { tag = st.Tags.byName[name] })
	tag.Name = name
	return tag
}

// All returns every record, ordered by name.
func (t TagTable) All() (tags []Tag) {
	t.read(func(st state) { tags = st.Tags.list(maps.Keys(st.Tags.byName)) })
	return tags
}

// OfImage returns the records of the images with a fingerprint or an ID, ordered by name.
func (t TagTable) OfImage(key string) (tags []Tag) {
	t.read(func(st state) { tags = st.Tags.list(maps.Keys(st.Tags.byKey[key])) })
	return tags
}

// Put replaces the record of a tag.
func (t TagTable) Put(ctx context.Context, tag Tag) error {
	was := t.Get(tag.Name)
	if slices.EqualFunc(was.Images, tag.Images, TaggedImage.Equal) && slices.Equal(was.LeftOn, tag.LeftOn) &&
		(was.Restored.Equal(tag.Restored) || len(tag.Images)+len(tag.LeftOn) == 0) {
		return nil
	}
	return t.commit(ctx, "record tag "+tag.Name, command{PutTag: &tag})
}

type tagRows struct {
	byName map[string]Tag
	byKey  index // names, by fingerprint and by ID
}

func newTagRows() *tagRows {
	return &tagRows{byName: map[string]Tag{}, byKey: index{}}
}

func (r *tagRows) put(tag Tag) {
	for _, image := range r.byName[tag.Name].Images {
		for _, key := range image.keys() {
			r.byKey.remove(key, tag.Name)
		}
	}
	if len(tag.Images)+len(tag.LeftOn) == 0 {
		delete(r.byName, tag.Name)
		return
	}
	r.byName[tag.Name] = tag
	for _, image := range tag.Images {
		for _, key := range image.keys() {
			r.byKey.add(key, tag.Name)
		}
	}
}

func (r *tagRows) list(names iter.Seq[string]) []Tag {
	var tags []Tag
	for name := range names {
		tags = append(tags, r.byName[name])
	}
	slices.SortFunc(tags, func(a, b Tag) int { return strings.Compare(a.Name, b.Name) })
	return tags
}

func (r *tagRows) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]Tag{}, r.list(maps.Keys(r.byName))...)) // null would be read back as no table
}

func (r *tagRows) UnmarshalJSON(data []byte) error { return decodeRows(data, r.put) }
