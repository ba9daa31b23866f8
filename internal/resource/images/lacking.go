package images

import (
	"cmp"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Lacking has the tags that a build must not start from, each with the reason. They are in dispute,
// or mean an image that is in no registry and not on the builder, which would pull a stranger of that name.
type Lacking map[string]error

// Check fails if one of the references is such a tag.
func (l Lacking) Check(refs ...string) error {
	for _, ref := range refs {
		if parsed, err := parseName(ref); err == nil && l[parsed.text] != nil {
			return l[parsed.text]
		}
	}
	return nil
}

// LackingOn returns what PrepareBuilder has not been able to bring to e.
func (s *Service) LackingOn(e *engine.Engine) Lacking {
	tags := s.knownTags()
	for _, held := range e.Images() {
		for _, tag := range held.Tags {
			choice := s.chooseTag(tag)
			if s.isWriting(e, tag) || choice.dispute() == nil && (choice.includes(held) || choice.disputed && s.counts(held, tag)) {
				delete(tags, tag)
			}
		}
	}
	lacking := Lacking{}
	for tag := range tags {
		choice := s.chooseTag(tag)
		if err := cmp.Or(choice.dispute(), choice.Missing()); !errdefs.IsNotFound(err) {
			lacking[tag] = err
		} else if len(choice.Candidates()) > 0 && !choice.InRegistry() {
			lacking[tag] = fault.Unavailable("image %s could not be brought to node %s, where this build runs: `shoal image warm %[1]s` says why",
				tag, e.Name())
		}
	}
	return lacking
}

// knownTags returns the recorded tags, and those on any node.
func (s *Service) knownTags() map[string]bool {
	tags := map[string]bool{}
	for _, record := range s.store.Tags() {
		if len(record.Images) > 0 && !(name{text: record.Name}).isDigest() {
			tags[record.Name] = true
		}
	}
	for _, e := range s.engines.All() {
		for _, held := range e.Images() {
			for _, tag := range held.Tags {
				tags[tag] = true
			}
		}
	}
	return tags
}
