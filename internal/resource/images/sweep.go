package images

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Sweep takes removed tags and images from the nodes that were away at the time, and brings
// the other records and the hidden tags up to date.
func (s *Service) Sweep(ctx context.Context) {
	s.unshield(ctx)
	allRead := len(s.engines.Unread(s.store)) == 0
	for _, record := range s.store.Tags() {
		if err := s.sweep(ctx, record, allRead); err != nil {
			if ctx.Err() == nil {
				s.log.WithError(err).Errorf("Cannot update the record of %s", record.Name)
			}
			return
		}
	}
}

func (s *Service) sweep(ctx context.Context, record store.Tag, allRead bool) error {
	if _, changed := s.upToDate(record, allRead); !changed && len(record.LeftOn) == 0 {
		return nil
	}
	end, busy := s.turns.Try(record.Name)
	if busy != nil {
		return nil
	}
	defer end()
	record, changed := s.upToDate(s.store.Tag(record.Name), allRead)
	if _, restored := s.fromBackup(record); restored && !changed {
		return nil
	}
	record, _ = s.clear(ctx, record) // a node that fails stays on the record, for the next try
	return s.put(ctx, record)
}

// clear takes a removed tag or image from the healthy nodes, and returns the record with the
// nodes that may still have it.
func (s *Service) clear(ctx context.Context, record store.Tag) (store.Tag, error) {
	cleared, err := fanout.Map(record.LeftOn, roster.Concurrency, func(nodeID string) (string, error) {
		if _, belongs := s.store.Node(nodeID); !belongs {
			return nodeID, nil
		}
		e, drop := s.engines.ByID(nodeID), s.dropStaleTag
		if e == nil || !e.Healthy() {
			return "", nil
		}
		if fullID.MatchString(record.Name) {
			drop = s.dropRemovedImage
		}
		if err := drop(ctx, e, record.Name); errors.Is(err, errNotNow) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return nodeID, nil
	})
	record.LeftOn = slices.DeleteFunc(slices.Clone(record.LeftOn), func(nodeID string) bool { return slices.Contains(cleared, nodeID) })
	return record, err
}

// isUsable reports whether a copy is on a healthy node, and not about to be swept from it.
func (s *Service) isUsable(held *engine.Image) bool {
	return held.Engine.Healthy() && !s.isRemoved(held)
}

// isRemoved reports whether a copy's image was removed while its node was away, and has had no
// name since. The catalog calls it, so it takes no lock but the store's.
func (s *Service) isRemoved(held *engine.Image) bool {
	record := s.store.Tag(held.ID)
	if !slices.Contains(record.LeftOn, held.Engine.ID) {
		return false
	}
	_, restored := s.fromBackup(record)
	isTag := func(record store.Tag) bool { return !(name{text: record.Name}).isDigest() }
	return !restored && !slices.ContainsFunc(slices.Concat(s.store.TagsOf(held.ID), s.store.TagsOf(held.Fingerprint)), isTag) &&
		!slices.ContainsFunc(held.Tags, func(tag string) bool {
			record := s.store.Tag(tag)
			return len(record.Images) == 0 && !slices.Contains(record.LeftOn, held.Engine.ID)
		})
}

// dropRemovedImage deletes e's copy of an image that was removed, unless it has found a use there.
func (s *Service) dropRemovedImage(ctx context.Context, e *engine.Engine, id string) error {
	held := heldBy(e, id)
	if held == nil || !s.isRemoved(held) {
		return nil
	}
	if err := s.deleteCopy(ctx, held, removal{}); !errdefs.IsConflict(err) {
		return err
	}
	return nil
}

// errNotNow marks a stale tag that a write on its node keeps from being dropped.
var errNotNow = errors.New("the tag is busy")

// dropStaleTag removes e's tag, unless that counts. An engine deletes an image with its last tag,
// which is right only if the tag was removed and nothing else has a use for the image.
func (s *Service) dropStaleTag(ctx context.Context, e *engine.Engine, tag string) error {
	if held := heldBy(e, tag); held != nil && s.isStale(e, tag) {
		moved := len(s.store.Tag(tag).Images) > 0
		if err := s.anchor(ctx, held, moved || s.isNeeded(held)); err != nil {
			return err
		}
	}
	defer s.lockTag(e, tag)()
	switch {
	case !s.isStale(e, tag):
		return nil
	case s.beingWritten(e, tag):
		return fault.Also(errTagBusy(tag), errNotNow)
	}
	return deleteOn(ctx, e, tag, url.Values{"force": {"1"}})
}

// anchor makes sure that a copy outlasts the loss of a name, if its image has tags in the cluster
// or wanted is set. It gives the copy one of those tags, or else retains it.
func (s *Service) anchor(ctx context.Context, held *engine.Image, wanted bool) error {
	image := s.entryOf(held.ID)
	if image == nil {
		return nil
	}
	for _, tag := range image.tags {
		if own := heldBy(held.Engine, tag); own != nil && slices.Contains(image.ids, own.ID) && own.ID != held.ID && !s.isOriginalOf(tag, held) {
			continue // the node has another build of the image under that tag
		}
		if tagged, err := s.correctTag(ctx, held, tag, ifStale); tagged || err != nil {
			return err
		}
		wanted = true
	}
	if !wanted {
		return nil
	}
	return s.retain(ctx, held)
}
