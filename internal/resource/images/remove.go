package images

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/stringid"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// pendingUser stands in an error where an engine would name the container that uses an image.
const pendingUser = "a request that is waiting or under way"

// Remover removes names and images. It applies an engine's rules to the cluster as a whole: a container on any node
// counts as a user, and every copy goes.
type Remover struct {
	common
	containers *inventory.Inventory
}

// RemoveOptions are those of `docker rmi`.
type RemoveOptions struct{ Force, NoPrune bool }

// removal is one change that takes away names, and perhaps images.
type removal struct {
	RemoveOptions
	records []store.Tag // of the tags that are taken away, as they are to be afterwards
	images  []*catalog.Entry
	byID    bool // the images themselves were asked for, and must go whatever names they have
}

// Remove removes a name, and the image too if that was its last name.
func (r *Remover) Remove(ctx context.Context, ref string, options RemoveOptions) ([]image.DeleteResponse, error) {
	m, unlock, err := r.catalog.ResolveAndLock(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	if m.IsTag {
		return r.removeTag(ctx, m, ref, options)
	}
	e, err := m.BestEntry()
	if err != nil {
		return nil, err
	}
	if catalog.IsDigest(m.Name) && len(e.Tags) > 0 {
		return r.removeDigest(ctx, e, m.Name, options)
	}
	pinned, end := r.retainer.beginRemoval(e)
	defer end()
	if err := r.checkDeletable(e, options.Force, pinned); err != nil {
		return nil, err
	}
	change := removal{RemoveOptions: options, records: r.catalog.WithoutImage(e), images: []*catalog.Entry{e}, byID: true}
	return r.apply(ctx, change)
}

// checkDeletable returns the error that an engine would give for removing an image by its ID, if any.
func (r *Remover) checkDeletable(e *catalog.Entry, force, pinned bool) error {
	const refusal = "conflict: unable to delete %s (%s be forced) - image is %s"
	id, users := stringid.TruncateID(e.ID), usersOf(e, r.containers)
	switch i := slices.IndexFunc(users, isRunning); {
	case i >= 0:
		return fault.Conflict(refusal, id, "cannot", "being used by running container "+shortID(users[i]))
	case force:
		return nil
	case len(e.Tags) > 1:
		return fault.Conflict(refusal, id, "must", "referenced in multiple repositories")
	case len(users) > 0:
		return fault.Conflict(refusal, id, "must", "being used by stopped container "+shortID(users[0]))
	case pinned:
		return fault.Conflict(refusal, id, "must", "being used by "+pendingUser)
	}
	return nil
}

func shortID(c *view.Container) string { return stringid.TruncateID(c.PublicID()) }

func isRunning(c *view.Container) bool { return c.State.Running() }

// removeTag removes a tag, and those of its images that have no other. Ref is the tag as the client wrote it.
func (r *Remover) removeTag(
	ctx context.Context, m *catalog.Meaning, ref string, options RemoveOptions,
) ([]image.DeleteResponse, error) {
	if m.Unknown() || m.Refusal != nil {
		return nil, m.Missing()
	}
	const refusal = "conflict: unable to remove repository reference %q (must force) - %s is using its referenced image %s"
	change := removal{RemoveOptions: options, records: []store.Tag{r.catalog.Records.Removed(m.Name)}}
	for _, e := range m.Entries() {
		if len(e.Tags) > 1 || e.Shadowed {
			continue
		}
		pinned, end := r.retainer.beginRemoval(e)
		defer end()
		id, users := stringid.TruncateID(e.ID), usersOf(e, r.containers)
		switch {
		case options.Force:
		case len(users) > 0:
			return nil, fault.Conflict(refusal, ref, "container "+shortID(users[0]), id)
		case pinned:
			return nil, fault.Conflict(refusal, ref, pendingUser, id)
		}
		if !slices.ContainsFunc(users, isRunning) {
			change.images = append(change.images, e)
		}
	}
	return r.apply(ctx, change)
}

// removeDigest removes a digest from an image that has tags.
func (r *Remover) removeDigest(
	ctx context.Context, e *catalog.Entry, digest string, options RemoveOptions,
) (report []image.DeleteResponse, err error) {
	if _, err := r.catalog.Records.Put(ctx, store.Tag{Name: digest}); err != nil {
		return nil, err
	}
	holders := slices.DeleteFunc(r.catalog.Index.HoldersOf(digest), onUnhealthyNode)
	// In the containerd store the digest is the image's ID, and removing it removes the tags in its repository too.
	if slices.ContainsFunc(holders, func(held *view.Image) bool { return strings.HasSuffix(digest, held.ID) }) {
		elsewhere := func(tag string) bool { return Repository(tag) != Repository(digest) }
		for _, tag := range slices.DeleteFunc(e.Tags, elsewhere) {
			removed, err := r.removeTag(ctx, r.catalog.ResolveTag(tag), tag, options)
			if err != nil {
				return nil, err
			}
			report = append(report, removed...)
		}
	}
	if untagged := (image.DeleteResponse{Untagged: digest}); !slices.Contains(report, untagged) {
		report = append(report, untagged)
	}
	return report, fanout.Each(holders, view.Concurrency, func(held *view.Image) error {
		// The engine would delete the image if the digest were its last name there.
		if now := catalog.HeldBy(held.Engine, digest); now != nil && len(now.Tags) == 0 {
			if err := r.retainer.preserve(ctx, now, false); err != nil {
				return err
			}
		}
		return deleteOn(ctx, held.Engine, digest, nil)
	})
}

func onUnhealthyNode(held *view.Image) bool { return !held.Engine.Healthy() }

// apply carries out a removal. It writes the records first, so that nothing has happened if the store refuses them,
// and puts the old ones back if an engine fails. The caller holds the locks of the names and images.
func (r *Remover) apply(ctx context.Context, change removal) (report []image.DeleteResponse, err error) {
	for _, record := range change.records {
		report = append(report, image.DeleteResponse{Untagged: record.Name})
	}
	for _, e := range change.images {
		change.records = append(change.records, r.recordsForAbsentNodes(e)...)
	}
	undo, err := r.catalog.Records.Put(ctx, change.records...)
	fail := func(err error, enginesUnchanged bool) ([]image.DeleteResponse, error) {
		if !undo() || !enginesUnchanged {
			err = fmt.Errorf("%w; the removal may have been done in part", err)
		}
		return nil, err
	}
	if err != nil {
		return fail(err, true)
	}

	for _, e := range change.images {
		deleteCopy := func(held *view.Image) error { return r.deleteCopy(ctx, held, change) }
		if err := fanout.Each(e.Copies, view.Concurrency, deleteCopy); err != nil {
			return fail(err, errdefs.IsConflict(err) && len(e.Copies) == 1)
		}
		if !slices.ContainsFunc(e.Copies, stillExists) {
			for _, digest := range e.Digests {
				report = append(report, image.DeleteResponse{Untagged: digest})
			}
			report = append(report, image.DeleteResponse{Deleted: e.ID})
		}
	}
	for _, record := range change.records {
		remaining, err := r.removeFromNodes(ctx, record)
		if err != nil {
			return fail(err, false)
		}
		_, _ = r.catalog.Records.Put(ctx, remaining) // Sweep finishes what is left
	}
	return report, nil
}

// recordsForAbsentNodes returns the records that make the nodes which are away lose an image when they return.
func (r *Remover) recordsForAbsentNodes(e *catalog.Entry) (records []store.Tag) {
	for _, id := range e.IDs {
		record := store.Tag{Name: id}
		for _, node := range append(catalog.NodesOf(r.catalog.Index.HoldersOf(id)), r.engines.Unread(r.store)...) {
			if !node.Healthy() && !slices.Contains(record.LeftOn, node.ID) {
				record.LeftOn = append(record.LeftOn, node.ID)
			}
		}
		if len(record.LeftOn) > 0 && r.store.Format() >= 2 {
			records = append(records, record)
		}
	}
	return records
}

// stillExists reports whether a copy's engine still has it. An engine keeps an image that is the parent of another
// even without a tag, although it no longer lists it.
func stillExists(held *view.Image) bool {
	return slices.ContainsFunc(held.Engine.Mirror.Images(), func(other *view.Image) bool {
		return other.ID == held.ID || parentOf(other) == held.ID
	})
}

// deleteCopy deletes one node's copy of an image. Unless the image was asked for by its ID, it removes only the
// tags that the copy is known to have. So the copy stays if it has just got another tag, as it does from a build
// that was answered from the cache.
func (r *Remover) deleteCopy(ctx context.Context, held *view.Image, change removal) error {
	e := held.Engine
	query := func(force bool) url.Values {
		return url.Values{"force": {strconv.FormatBool(force)}, "noprune": {strconv.FormatBool(change.NoPrune)}}
	}
	if !change.byID {
		for _, tag := range held.Tags {
			if err := r.tagger.untag(ctx, held, tag, query(change.Force)); err != nil {
				return err
			}
		}
		if held = catalog.HeldBy(e, held.ID); held == nil || len(held.Tags) > 0 {
			return nil
		}
	}
	// Hidden and stale names would make the engine refuse, although they do not count in the cluster.
	err := deleteOn(ctx, e, held.ID, query(change.Force || held.Kept || len(held.Tags)+len(held.Digests) > 1))
	if errdefs.IsConflict(err) && !change.byID {
		return nil // as on one engine, an image that others were made from only loses its tags
	}
	return err
}
