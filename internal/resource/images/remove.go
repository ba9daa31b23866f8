package images

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/stringid"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// RemoveOptions are those of `docker rmi`.
type RemoveOptions struct{ Force, NoPrune bool }

// removal is one change that takes away names, and perhaps images.
type removal struct {
	RemoveOptions
	// records are those of the names, as they are to be afterwards.
	records []store.Tag
	tags    []string
	images  []*entry
	// byID says that the images themselves were asked for, and must go whatever they are called.
	byID bool
}

// Remove removes a name, and the image with its last one, by an engine's rules
// applied to the cluster as a whole.
func (s *Service) Remove(ctx context.Context, ref string, options RemoveOptions) ([]image.DeleteResponse, error) {
	choice, end, err := s.chooseInTurn(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer end()
	ctx = context.WithoutCancel(ctx)
	if choice.name.isTag {
		return s.removeTag(ctx, choice, ref, options)
	}
	e, err := choice.best()
	if err != nil {
		return nil, err
	}
	if choice.name.isDigest() && len(e.tags) > 0 {
		return s.removeDigest(ctx, e, choice.name.text, options)
	}
	needed, pardon := s.doom(e)
	defer pardon()
	if err := s.checkDeletable(e, options.Force, needed); err != nil {
		return nil, err
	}
	return s.remove(ctx, removal{RemoveOptions: options, records: s.withoutImage(e), tags: e.tags, images: []*entry{e}, byID: true})
}

func (s *Service) removeTag(ctx context.Context, choice *Choice, ref string, options RemoveOptions) ([]image.DeleteResponse, error) {
	if choice.unknown() || choice.refusal != nil {
		return nil, choice.Missing()
	}
	change := removal{RemoveOptions: options, records: []store.Tag{s.retired(choice.name.text)}, tags: []string{choice.name.text}}
	for _, e := range choice.entries() {
		if len(e.tags) > 1 || e.outvoted {
			continue
		}
		needed, pardon := s.doom(e)
		defer pardon()
		users := s.users(e)
		switch {
		case options.Force:
		case len(users) > 0:
			return nil, fault.Conflict("conflict: unable to remove repository reference %q (must force) - container %s is using its referenced image %s",
				ref, stringid.TruncateID(users[0].ID), stringid.TruncateID(e.id))
		case needed:
			return nil, fault.Conflict("conflict: unable to remove repository reference %q (must force) - %s is using its referenced image %s",
				ref, pendingUser, stringid.TruncateID(e.id))
		}
		if running(users) == nil {
			change.images = append(change.images, e)
		}
	}
	return s.remove(ctx, change)
}

const pendingUser = "a request that is waiting or under way"

// removeDigest removes a digest of an image that has tags.
func (s *Service) removeDigest(ctx context.Context, e *entry, digest string, options RemoveOptions) ([]image.DeleteResponse, error) {
	if err := s.put(ctx, store.Tag{Name: digest}); err != nil {
		return nil, err
	}
	holders := slices.DeleteFunc(s.catalog.holdersOf(digest), func(held *engine.Image) bool { return !held.Engine.Healthy() })
	var report []image.DeleteResponse
	// In the containerd store a digest stands for the repository's tags, and takes them with it.
	if slices.ContainsFunc(holders, func(held *engine.Image) bool { return strings.HasSuffix(digest, held.ID) }) {
		for _, tag := range slices.DeleteFunc(e.tags, func(tag string) bool { return !hasDigestFor(tag, []string{digest}) }) {
			removed, err := s.removeTag(ctx, s.chooseTag(tag), tag, options)
			if err != nil {
				return nil, err
			}
			report = append(report, removed...)
		}
	}
	if untagged := (image.DeleteResponse{Untagged: digest}); !slices.Contains(report, untagged) {
		report = append(report, untagged)
	}
	return report, fanout.Each(holders, roster.Concurrency, func(held *engine.Image) error {
		if now := heldBy(held.Engine, digest); now != nil && len(now.Tags) == 0 { // the image would go with its last name
			if err := s.anchor(ctx, now, false); err != nil {
				return err
			}
		}
		return deleteOn(ctx, held.Engine, digest, nil)
	})
}

// checkDeletable refuses in an engine's words.
func (s *Service) checkDeletable(e *entry, force, needed bool) error {
	id, users := stringid.TruncateID(e.id), s.users(e)
	switch user := running(users); {
	case user != nil:
		return fault.Conflict("conflict: unable to delete %s (cannot be forced) - image is being used by running container %s", id, stringid.TruncateID(user.ID))
	case force:
		return nil
	case len(e.tags) > 1:
		return fault.Conflict("conflict: unable to delete %s (must be forced) - image is referenced in multiple repositories", id)
	case len(users) > 0:
		return fault.Conflict("conflict: unable to delete %s (must be forced) - image is being used by stopped container %s", id, stringid.TruncateID(users[0].ID))
	case needed:
		return fault.Conflict("conflict: unable to delete %s (must be forced) - image is being used by %s", id, pendingUser)
	}
	return nil
}

func running(containers []*engine.Container) *engine.Container {
	if i := slices.IndexFunc(containers, func(c *engine.Container) bool { return c.State.Running() }); i >= 0 {
		return containers[i]
	}
	return nil
}

// retired returns the record of a tag that counts on no node. Every node is named, since one
// that seems to lack the tag may be away, or be getting it at this moment.
func (s *Service) retired(tag string) store.Tag {
	record := store.Tag{Name: tag}
	for _, node := range s.store.Nodes() {
		record.LeftOn = append(record.LeftOn, node.ID)
	}
	return record
}

// withoutImage returns the records that take its tags from an image, and leave them to any
// other image that they mean, as on another platform.
func (s *Service) withoutImage(e *entry) (records []store.Tag) {
	for _, tag := range e.tags {
		record, _ := s.record(tag) // one in doubt goes like any other
		record.Images = slices.DeleteFunc(slices.Clone(record.Images), func(i store.TaggedImage) bool { return s.isListedAs(e, tag, i) })
		if choice := s.chooseTag(tag); len(record.Images) == 0 && (choice.recorded || len(choice.entries()) <= 1) {
			record = s.retired(tag)
		}
		records = append(records, record)
	}
	return records
}

// leftBehind returns the records by which the nodes that are away lose an image when they return.
func (s *Service) leftBehind(e *entry) (records []store.Tag) {
	for _, id := range e.ids {
		record := store.Tag{Name: id}
		for _, node := range append(holdingNodes(s.catalog.holdersOf(id)), s.engines.Unread(s.store)...) {
			if !node.Healthy() && !slices.Contains(record.LeftOn, node.ID) {
				record.LeftOn = append(record.LeftOn, node.ID)
			}
		}
		if len(record.LeftOn) > 0 && s.store.Format() >= 2 {
			records = append(records, record)
		}
	}
	return records
}

// remove carries out a removal. The records come first, so that nothing has happened if the
// store refuses them, and are put back if an engine fails. The caller has the turn.
func (s *Service) remove(ctx context.Context, change removal) (report []image.DeleteResponse, err error) {
	for _, e := range change.images {
		change.records = append(change.records, s.leftBehind(e)...)
	}
	var before []store.Tag
	undo := func(err error, certain bool) error {
		for _, record := range before {
			certain = s.store.PutTag(ctx, record) == nil && certain
		}
		if certain {
			return err
		}
		return fmt.Errorf("%w; the removal may have been done in part", err)
	}
	for _, record := range change.records {
		was := s.store.Tag(record.Name)
		if err := s.put(ctx, record); err != nil {
			return nil, undo(err, true)
		}
		before = append(before, was)
	}

	for _, tag := range change.tags {
		report = append(report, image.DeleteResponse{Untagged: tag})
	}
	for _, e := range change.images {
		if err := fanout.Each(e.copies, roster.Concurrency, func(held *engine.Image) error { return s.deleteCopy(ctx, held, change) }); err != nil {
			return nil, undo(err, errdefs.IsConflict(err) && len(e.copies) == 1)
		}
		if !slices.ContainsFunc(e.copies, func(held *engine.Image) bool { return heldBy(held.Engine, held.ID) != nil }) && !s.hasChildren(e) {
			report = append(report, e.deleted()...)
		}
	}
	for _, record := range change.records {
		remaining, err := s.clear(ctx, record)
		if err != nil {
			return nil, undo(err, false)
		}
		_ = s.put(ctx, remaining) // Sweep finishes what is left
	}
	return report, nil
}

// hasChildren reports whether an image was the parent of another. An engine keeps such an
// image when it loses its last tag, and no longer lists it.
func (s *Service) hasChildren(e *entry) bool {
	return slices.ContainsFunc(e.copies, func(held *engine.Image) bool {
		return slices.ContainsFunc(held.Engine.Images(), func(other *engine.Image) bool { return parentOf(other) == held.ID })
	})
}

func (e *entry) deleted() []image.DeleteResponse {
	var report []image.DeleteResponse
	for _, digest := range e.digests {
		report = append(report, image.DeleteResponse{Untagged: digest})
	}
	return append(report, image.DeleteResponse{Deleted: e.id})
}

// deleteCopy deletes one node's copy of an image. Unless it was asked for by its ID, it goes
// with the last of the names that it is known to have. So it stays if it has just got another,
// as from a build that was answered from the cache.
func (s *Service) deleteCopy(ctx context.Context, held *engine.Image, change removal) error {
	e := held.Engine
	query := func(force bool) url.Values {
		return url.Values{"force": {strconv.FormatBool(force)}, "noprune": {strconv.FormatBool(change.NoPrune)}}
	}
	if !change.byID {
		for _, tag := range held.Tags {
			if err := s.untag(ctx, held, tag, query(change.Force)); err != nil {
				return err
			}
		}
		if held = heldBy(e, held.ID); held == nil || len(held.Tags) > 0 {
			return nil
		}
	}
	// A node may have names for its copy that no longer count.
	err := deleteOn(ctx, e, held.ID, query(change.Force || held.Kept || len(held.Tags)+len(held.Digests) > 1))
	if errdefs.IsConflict(err) && !change.byID { // as on an engine, an image that others were made from only loses its tags
		return nil
	}
	return err
}

// untag takes a tag from a copy, unless the tag is being written, has just been, or has left it.
func (s *Service) untag(ctx context.Context, held *engine.Image, tag string, query url.Values) error {
	defer s.lockTag(held.Engine, tag)()
	if own := heldBy(held.Engine, tag); own == nil || own.ID != held.ID || s.beingWritten(held.Engine, tag) || s.isOriginalOf(tag, held) {
		return nil
	}
	return deleteOn(ctx, held.Engine, tag, query)
}

// deleteOn removes a name or an image from one node, if it is still there.
func deleteOn(ctx context.Context, e *engine.Engine, ref string, query url.Values) error {
	_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/images/" + ref, Query: query})
	if err != nil && !errdefs.IsNotFound(err) {
		if engine.Refused(err) && !errdefs.IsConflict(err) {
			return fmt.Errorf("node %s: %w", e.Name(), err)
		}
		return err
	}
	return e.RefreshImages(ctx)
}
