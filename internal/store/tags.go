package store

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Tag says what an image tag means. One with neither Images nor LeftOn is no
// record at all. Its slices are shared: replace them, never edit them.
type Tag struct {
	Name string `json:"name"`
	// Images has at most one image a platform, the last written first.
	Images []TaggedImage `json:"images,omitempty"`
	// LeftOn has the IDs of the nodes that may still have the tag although it
	// was removed.
	LeftOn []string `json:"leftOn,omitempty"`
}

// TaggedImage is the image that a tag means on one platform.
type TaggedImage struct {
	Platform    string `json:"platform"`
	Fingerprint string `json:"fingerprint"`
	// ID is the one that clients see, whichever ID a node's copy has.
	ID string `json:"id"`
	// InRegistry says that it was pulled or pushed under this tag.
	InRegistry bool `json:"inRegistry,omitempty"`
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

// RemovedTags returns the records of removed tags that nodes may still have.
func (s *Store) RemovedTags() (tags []Tag) {
	return slices.DeleteFunc(s.Tags(), func(tag Tag) bool { return len(tag.LeftOn) == 0 })
}

// TagsOf returns the tags that mean the image with the fingerprint, ordered by name.
func (s *Store) TagsOf(fingerprint string) (tags []Tag) {
	s.machine.read(func(st state) { tags = st.Tags.list(maps.Keys(st.Tags.byFingerprint[fingerprint])) })
	return tags
}

// PutTag replaces the record of a tag.
func (s *Store) PutTag(ctx context.Context, tag Tag) error {
	if was := s.Tag(tag.Name); slices.Equal(was.Images, tag.Images) && slices.Equal(was.LeftOn, tag.LeftOn) {
		return nil
	}
	if err := s.commit(ctx, command{PutTag: &tag}); err != nil {
		return fmt.Errorf("record tag %s: %w", tag.Name, err)
	}
	return nil
}

type tagTable struct {
	byName        map[string]Tag
	byFingerprint map[string]map[string]bool // sets of names
}

func newTagTable() *tagTable {
	return &tagTable{byName: map[string]Tag{}, byFingerprint: map[string]map[string]bool{}}
}

func (t *tagTable) put(tag Tag) {
	for _, image := range t.byName[tag.Name].Images {
		if delete(t.byFingerprint[image.Fingerprint], tag.Name); len(t.byFingerprint[image.Fingerprint]) == 0 {
			delete(t.byFingerprint, image.Fingerprint)
		}
	}
	if len(tag.Images)+len(tag.LeftOn) == 0 {
		delete(t.byName, tag.Name)
		return
	}
	t.byName[tag.Name] = tag
	for _, image := range tag.Images {
		if t.byFingerprint[image.Fingerprint] == nil {
			t.byFingerprint[image.Fingerprint] = map[string]bool{}
		}
		t.byFingerprint[image.Fingerprint][tag.Name] = true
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
	if err := json.Unmarshal(data, &tags); err != nil {
		return err
	}
	for _, tag := range tags {
		t.put(tag)
	}
	return nil
}
