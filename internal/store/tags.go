package store

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
)

// Tag says what a name of an image means. From format 2 the name can also be a registry's
// digest, or the ID of an image that was removed. One with neither Images nor LeftOn is no
// record at all. Its slices are shared: replace them, never edit them.
type Tag struct {
	Name string `json:"name"`
	// Images has at most one image a platform, the last written first.
	Images []TaggedImage `json:"images,omitempty"`
	// LeftOn has the IDs of the nodes that may still have the tag although it
	// was removed.
	LeftOn []string `json:"leftOn,omitempty"`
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
	return i.Platform == other.Platform && i.InRegistry == other.InRegistry && i.Digest == other.Digest && i.Manifest == other.Manifest &&
		slices.Equal(i.keys(), other.keys())
}

// keys returns what the image can be looked up by.
func (i TaggedImage) keys() []string {
	return slices.DeleteFunc(append([]string{i.Fingerprint, i.ID, i.Digest}, i.Copies...), func(key string) bool { return key == "" })
}

// Tag returns the record of a tag, which is empty but for its name if there is none.
func (s *Store) Tag(name string) (tag Tag) {
	s.machine.read(func(st state) { tag = st.Tags.byName[name] })
	tag.Name = name
	return tag
}

// Tags returns every record, ordered by name.
func (s *Store) Tags() (tags []Tag) {
	s.machine.read(func(st state) { tags = st.Tags.list(maps.Keys(st.Tags.byName)) })
	return tags
}

// TagsOf returns the records of the images with a fingerprint or an ID, ordered by name.
func (s *Store) TagsOf(key string) (tags []Tag) {
	s.machine.read(func(st state) { tags = st.Tags.list(maps.Keys(st.Tags.byKey[key])) })
	return tags
}

// PutTag replaces the record of a tag.
func (s *Store) PutTag(ctx context.Context, tag Tag) error {
	was := s.Tag(tag.Name)
	if slices.EqualFunc(was.Images, tag.Images, TaggedImage.Equal) && slices.Equal(was.LeftOn, tag.LeftOn) &&
		(was.Restored.Equal(tag.Restored) || len(tag.Images)+len(tag.LeftOn) == 0) {
		return nil
	}
	if err := s.commit(ctx, command{PutTag: &tag}); err != nil {
		return fmt.Errorf("record tag %s: %w", tag.Name, err)
	}
	return nil
}

type tagTable struct {
	byName map[string]Tag
	byKey  map[string]map[string]bool // sets of names, by fingerprint and by ID
}

func newTagTable() *tagTable {
	return &tagTable{byName: map[string]Tag{}, byKey: map[string]map[string]bool{}}
}

func (t *tagTable) put(tag Tag) {
	for _, image := range t.byName[tag.Name].Images {
		for _, key := range image.keys() {
			if delete(t.byKey[key], tag.Name); len(t.byKey[key]) == 0 {
				delete(t.byKey, key)
			}
		}
	}
	if len(tag.Images)+len(tag.LeftOn) == 0 {
		delete(t.byName, tag.Name)
		return
	}
	t.byName[tag.Name] = tag
	for _, image := range tag.Images {
		for _, key := range image.keys() {
			if t.byKey[key] == nil {
				t.byKey[key] = map[string]bool{}
			}
			t.byKey[key][tag.Name] = true
		}
	}
}

func (t *tagTable) list(names iter.Seq[string]) []Tag {
	var tags []Tag
	for name := range names {
		tags = append(tags, t.byName[name])
	}
	slices.SortFunc(tags, func(a, b Tag) int { return strings.Compare(a.Name, b.Name) })
	return tags
}

func (t *tagTable) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]Tag{}, t.list(maps.Keys(t.byName))...)) // null would be read back as no table
}

func (t *tagTable) UnmarshalJSON(data []byte) error {
	var tags []Tag
	if err := decodeStrictly(data, &tags); err != nil {
		return err
	}
	for _, tag := range tags {
		t.put(tag)
	}
	return nil
}
