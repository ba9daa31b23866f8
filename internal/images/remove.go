package images

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/stringid"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

// RemoveOptions are those of `docker rmi`.
type RemoveOptions struct{ Force, NoPrune bool }

// Remove removes a name, and the image with its last one, by an engine's rules
// applied to the cluster as a whole.
func (s *Service) Remove(ctx context.Context, ref string, options RemoveOptions) ([]image.DeleteResponse, error) {
	choice, err := s.Choose(ref)
	if err != nil {
		return nil, err
	}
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
	if err := s.checkDeletable(e, options.Force); err != nil {
		return nil, err
	}
	return s.removeWhole(ctx, e, options)
}

func (s *Service) removeTag(ctx context.Context, choice *Choice, ref string, options RemoveOptions) ([]image.DeleteResponse, error) {
	if choice.unknown() {
		return nil, choice.Missing()
	}
	var nameless []*entry
	for _, candidate := range choice.candidates {
		e := s.entry(candidate.Fingerprint)
		if e == nil || len(e.tags) > 1 {
			continue
		}
		users := s.users(e)
		if len(users) > 0 && !options.Force {
			return nil, fault.Conflict("conflict: unable to remove repository reference %q (must force) - container %s is using its referenced image %s",
				ref, stringid.TruncateID(users[0].ID), stringid.TruncateID(e.id))
		}
		if running(users) == nil {
			nameless = append(nameless, e)
		}
	}
	report := []image.DeleteResponse{{Untagged: choice.name.text}}
	for _, e := range nameless {
		// As on an engine, an image that others were made from only loses its tag.
		if s.deleteCopies(ctx, e, options) == nil {
			report = append(report, e.deleted()...)
		}
	}
	return report, s.retire(ctx, choice.name.text)
}

// removeDigest removes a digest of an image that has tags.
func (s *Service) removeDigest(ctx context.Context, e *entry, digest string, options RemoveOptions) ([]image.DeleteResponse, error) {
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
	return report, fanout.Each(holders, roster.Concurrency, func(held *engine.Image) error { return deleteOn(ctx, held.Engine, digest, nil) })
}

// checkDeletable refuses in an engine's words.
func (s *Service) checkDeletable(e *entry, force bool) error {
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
	}
	return nil
}

func running(containers []*engine.Container) *engine.Container {
	if i := slices.IndexFunc(containers, func(c *engine.Container) bool { return c.State.Running() }); i >= 0 {
		return containers[i]
	}
	return nil
}

// removeWhole deletes an image with all its names. The copies go first, so that
// an engine's refusal leaves the names as they were.
func (s *Service) removeWhole(ctx context.Context, e *entry, options RemoveOptions) ([]image.DeleteResponse, error) {
	if err := s.deleteCopies(ctx, e, options); err != nil {
		return nil, err
	}
	report, err := s.untagAll(ctx, e)
	return append(report, e.deleted()...), err
}

// untagAll takes its tags from an image, and leaves them to any other image
// that they mean, as on another platform.
func (s *Service) untagAll(ctx context.Context, e *entry) (report []image.DeleteResponse, err error) {
	for _, tag := range e.tags {
		choice := s.chooseTag(tag)
		isOther := func(other *engine.Content) bool { return other.Fingerprint != e.Fingerprint }
		if len(choice.recorded) > 1 || slices.ContainsFunc(choice.candidates, isOther) {
			err = s.updateRecord(ctx, tag, func(record *store.Tag) {
				record.Images = slices.DeleteFunc(record.Images, func(i store.TaggedImage) bool { return i.Fingerprint == e.Fingerprint })
			})
		} else {
			err = s.retire(ctx, tag)
		}
		if err != nil {
			return report, err
		}
		report = append(report, image.DeleteResponse{Untagged: tag})
	}
	return report, nil
}

func (e *entry) deleted() []image.DeleteResponse {
	var report []image.DeleteResponse
	for _, digest := range e.digests {
		report = append(report, image.DeleteResponse{Untagged: digest})
	}
	return append(report, image.DeleteResponse{Deleted: e.id})
}

func (s *Service) deleteCopies(ctx context.Context, e *entry, options RemoveOptions) error {
	return fanout.Each(s.healthyCopies(e.Content), roster.Concurrency, func(held *engine.Image) error {
		return deleteOn(ctx, held.Engine, held.ID, url.Values{
			// A node may have names for its copy that no longer count.
			"force":   {strconv.FormatBool(options.Force || len(held.Tags)+len(held.Digests) > 1)},
			"noprune": {strconv.FormatBool(options.NoPrune)},
		})
	})
}

// deleteOn removes a name or an image from one node, if it is still there.
func deleteOn(ctx context.Context, e *engine.Engine, ref string, query url.Values) error {
	_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/images/" + ref, Query: query})
	if err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	return e.RefreshImages(ctx)
}
