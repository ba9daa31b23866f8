package catalog

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Records reads and writes what the store says about the names of images. It is safe for concurrent use.
type Records struct {
	// Locks has a lock for each tag, digest and ID. Whoever changes a name or an image holds its lock.
	Locks pace.Turns

	index   *Index
	engines *view.Roster
	store   *store.Store
	started time.Time
}

// Put stores records one after another, and stops at the first error. The caller holds the locks of their names.
//
// Even after an error it returns undo, which puts back the records that were replaced, and reports whether it
// succeeded with all of them.
func (r *Records) Put(ctx context.Context, records ...store.Tag) (undo func() bool, err error) {
	var replaced []store.Tag
	undo = func() bool {
		ok := true
		for _, record := range replaced {
			ok = r.store.Tags.Put(ctx, record) == nil && ok
		}
		return ok
	}
	for _, record := range records {
		was := r.store.Tags.Get(record.Name)
		restoration, _ := r.store.Restored()
		record.Restored, record.Since = restoration.At, r.since(was, record)
		if err := r.store.Tags.Put(ctx, record); err != nil {
			return undo, err
		}
		replaced = append(replaced, was)
	}
	return undo, nil
}

// since returns when a name came into use. Only its writer can tell that a name without a record is new.
func (r *Records) since(was, is store.Tag) time.Time {
	switch {
	case len(is.Images) == 0 || r.store.Format() < 2:
		return time.Time{}
	case len(was.Images) > 0:
		return was.Since
	}
	return is.Since
}

// identity returns the identity of one of the images in a tag's record.
func (r *Records) identity(tag string, image store.TaggedImage) Identity {
	return Identity{
		Original: r.originalOf(tag, image), Copies: image.Copies, Platform: parsePlatform(image.Platform),
		Fingerprint: image.Fingerprint, manifest: image.Manifest, inRegistry: image.InRegistry,
	}
}

// encode is the reverse of identity, given the ID that clients are to see. Store format 1 has room for only one
// ID, and the original's is the more important.
func (r *Records) encode(image Identity, publicID string) store.TaggedImage {
	encoded := store.TaggedImage{
		Platform: image.Platform.String(), Fingerprint: image.Fingerprint, ID: image.Original, InRegistry: image.inRegistry,
	}
	if r.store.Format() >= 2 {
		encoded.ID, encoded.Digest = publicID, image.Original
		encoded.Manifest, encoded.Copies = image.manifest, r.index.CopyIDs(image)
	}
	return encoded
}

// originalOf returns the ID that a recorded image had on the node where it was written.
//
// A record of format 1 has only the ID that clients see, which can belong to an earlier build with the same
// fingerprint. The original is then the latest such build that has the tag on any node.
func (r *Records) originalOf(tag string, image store.TaggedImage) string {
	if image.Digest != "" {
		return image.Digest
	}
	recorded := r.index.Samples(image.ID)
	if len(recorded) == 0 && len(r.engines.Unread(r.store)) > 0 || len(recorded) > 0 && !recorded[0].Containerd {
		return image.ID
	}
	// A copy that has come back from the classic store is a bare manifest, and so is not the original of an index.
	isIndex := func(held *view.Image) bool { return held.Manifest != held.ID }
	builds := r.index.named(tag, func(held *view.Image) bool {
		return held.Fingerprint == image.Fingerprint &&
			(len(recorded) == 0 || held.Containerd && (isIndex(held) || !isIndex(recorded[0])))
	})
	if len(builds) == 0 {
		return image.ID
	}
	return slices.MaxFunc(append(builds, recorded...), func(a, b *view.Image) int {
		return cmp.Or(compareBool(a.Containerd, b.Containerd), r.index.compareAge(a.ID, b.ID))
	}).ID
}

// IsOriginal reports whether a copy has the very ID for which a tag's record was written.
func (r *Records) IsOriginal(held *view.Image, tag string) bool {
	record, _ := r.Get(tag) // an unconfirmed record may turn out to be right
	return slices.ContainsFunc(record.Images, func(i store.TaggedImage) bool { return r.originalOf(tag, i) == held.ID })
}

// imagesOf returns the images that a record means.
//
// An OCI index in the containerd store is one image, so the result includes any further platforms that nodes have
// under a recorded ID. Only those nodes vouch for them, so they are matched by digest alone, and never recorded.
func (r *Records) imagesOf(record store.Tag) (images []Identity) {
	for _, image := range record.Images {
		images = append(images, r.identity(record.Name, image))
	}
	for _, recorded := range images {
		for _, other := range r.index.Samples(recorded.Original) {
			if !slices.ContainsFunc(images, func(image Identity) bool { return image.SamePlatform(other) }) {
				further := identityOf(other).byDigestOnly()
				further.inRegistry, further.Copies = recorded.inRegistry, recorded.Copies
				images = append(images, further)
			}
		}
	}
	return images
}

// Containing yields each recorded image, with its name, from the records that mention an ID or a fingerprint.
// That includes the images which those records have for other platforms.
func (r *Records) Containing(key string) iter.Seq2[string, store.TaggedImage] {
	return func(yield func(string, store.TaggedImage) bool) {
		for _, record := range r.store.Tags.OfImage(key) {
			for _, image := range record.Images {
				if !yield(record.Name, image) {
					return
				}
			}
		}
	}
}

// publicID returns the ID that clients see for the image that was recorded with an ID, or "" if none was.
func (r *Records) publicID(id string) string {
	for _, image := range r.Containing(id) {
		if image.Digest == id || image.ID == id {
			return image.ID
		}
	}
	return ""
}

// AskedByID returns the identity by which to copy an image that a client has named by its ID. Unless a record
// confirms the fingerprint, a node could have reported that of any other image, so only digests count.
func (r *Records) AskedByID(image Identity) Identity {
	if !image.unrecorded {
		return image
	}
	for _, recorded := range r.Containing(image.Original) {
		hasID := slices.Contains(append([]string{recorded.ID, recorded.Digest}, recorded.Copies...), image.Original)
		if hasID && recorded.Fingerprint == image.Fingerprint {
			return image
		}
	}
	return image.byDigestOnly()
}

// IsCurrent reports whether a node is right to have a tag on a copy. It is not if the tag has since been moved or
// removed through a manager.
func (r *Records) IsCurrent(held *view.Image, tag string) bool {
	record, err := r.Get(tag)
	if err != nil || len(record.Images) == 0 {
		return !slices.Contains(record.LeftOn, held.Engine.ID)
	}
	return r.index.isAny(held, r.imagesOf(record))
}

// IsStale reports whether e has a tag that is not current, for any platform.
func (r *Records) IsStale(e *view.Engine, tag string) bool {
	return slices.ContainsFunc(AllHeldBy(e, tag), func(held *view.Image) bool { return !r.IsCurrent(held, tag) })
}

// IsRemoved reports whether a copy's image was removed while its node was away, and has not been tagged since.
// It runs under the lock of the index, and so reads only the store.
func (r *Records) IsRemoved(held *view.Image) bool {
	if record := r.store.Tags.Get(held.ID); !slices.Contains(record.LeftOn, held.Engine.ID) || r.fromBackup(record) {
		return false
	}
	isTag := func(record store.Tag) bool { return !IsDigest(record.Name) }
	madeOnNode := func(tag string) bool {
		record := r.store.Tags.Get(tag)
		return len(record.Images) == 0 && !slices.Contains(record.LeftOn, held.Engine.ID)
	}
	recorded := slices.Concat(r.store.Tags.OfImage(held.ID), r.store.Tags.OfImage(held.Fingerprint))
	return !slices.ContainsFunc(recorded, isTag) && !slices.ContainsFunc(held.Tags, madeOnNode)
}

// PutWritten records a name that has just been written on a node. Written has the node's images under that name,
// and digest is the registry's digest for them, if they were pulled. The caller holds the lock of the name.
//
// As on one engine, the write replaces the name's image for every platform. Only the other platforms of the same
// release stay, which are those under the same OCI index, or pulled under the same digest.
func (r *Records) PutWritten(
	ctx context.Context, name string, written []*view.Image, inRegistry bool, digest string,
) error {
	was, _ := r.Get(name) // an unconfirmed record is replaced like any other
	record, publicID := store.Tag{Name: name}, r.publicIDOfWritten(written)
	if len(r.index.HoldersOf(name)) <= len(written) { // No other node has the name.
		record.Since = time.Now().UTC()
	}
	for _, held := range written {
		image := identityOf(held)
		image.inRegistry = inRegistry
		for _, earlier := range r.imagesOf(was) {
			if earlier.Original == held.ID {
				image.inRegistry, image.Copies = image.inRegistry || earlier.inRegistry, earlier.Copies
			}
		}
		record.Images = append(record.Images, r.encode(image, publicID))
	}
	for _, earlier := range was.Images {
		image := r.identity(name, earlier)
		sameRelease := image.Original == written[0].ID || name == digest || r.pulledUnder(digest, image)
		if sameRelease && !slices.ContainsFunc(written, image.SamePlatform) {
			record.Images = append(record.Images, earlier)
		}
	}
	_, err := r.Put(ctx, record)
	return err
}

// pulledUnder reports whether an image is part of the release with a registry's digest. Format 1 has no records of
// digests, so there it goes by what the nodes report.
func (r *Records) pulledUnder(digest string, image Identity) bool {
	if r.store.Format() < 2 {
		return r.index.find(image, func(held *view.Image) bool { return slices.Contains(held.Digests, digest) }) != nil
	}
	return slices.ContainsFunc(r.store.Tags.Get(digest).Images, func(part store.TaggedImage) bool {
		return part.Digest == image.Original || part.Fingerprint == image.Fingerprint
	})
}

// publicIDOfWritten returns the ID that clients are to see for a new image. If the same image is recorded already,
// it keeps that ID: the containerd store gives every rebuild a new one, even if nothing has changed.
func (r *Records) publicIDOfWritten(written []*view.Image) string {
	if recorded := r.publicID(written[0].ID); recorded != "" {
		return recorded
	}
	changed := func(image Identity) bool {
		return !slices.ContainsFunc(written, func(held *view.Image) bool {
			return (image.manifest == "" || held.Manifest == "" || image.manifest == held.Manifest) && r.index.Is(held, image)
		})
	}
	for _, record := range r.store.Tags.OfImage(written[0].Fingerprint) {
		if earlier := r.imagesOf(record); len(earlier) == len(written) && !slices.ContainsFunc(earlier, changed) {
			return record.Images[0].ID
		}
	}
	return written[0].ID
}

// MarkPushed notes that a tag's image is now in its registry, unless the tag has moved to another image meanwhile.
func (r *Records) MarkPushed(ctx context.Context, tag string, pushed Identity) error {
	unlock, err := r.Locks.Take(ctx, tag)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := r.Get(tag)
	if err != nil {
		return err
	}
	record.Images = slices.Clone(record.Images)
	for i, image := range record.Images {
		record.Images[i].InRegistry = image.InRegistry || r.originalOf(tag, image) == pushed.Original
	}
	_, err = r.Put(ctx, record)
	return err
}

// Removed returns the record for a tag that is removed. It lists every node as one that may still have the tag,
// since a node that seems to lack it may be away, or may be getting it at this moment.
func (r *Records) Removed(tag string) store.Tag {
	record := store.Tag{Name: tag}
	for _, node := range r.store.Nodes.All() {
		record.LeftOn = append(record.LeftOn, node.ID)
	}
	return record
}

// Exists reports whether the store has an image on record for a name, confirmed or not.
func (r *Records) Exists(name string) bool { return len(r.store.Tags.Get(name).Images) > 0 }
