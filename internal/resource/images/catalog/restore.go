package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// This file deals with records that may be out of date: those restored from a backup, and those of format 1.

// rejoinTime is how long a manager waits after its start before it stores what it has concluded about a restored
// record. A node that joined after the backup is unknown until it is heard from, and may have a newer image.
const rejoinTime = time.Minute

// Get returns the record of a name. A record that was restored from a backup is first checked against the engines.
// If it cannot be confirmed or corrected yet, Get returns it together with an error that says why.
func (r *Records) Get(name string) (store.Tag, error) {
	record := r.store.Tags.Get(name)
	if !r.fromBackup(record) {
		return record, nil
	}
	if len(record.Images) == 0 { // the name was removed before the backup, and may have been made again since
		return store.Tag{Name: name}, nil
	}
	// A saved view of a node does not count as a reading, since it can be as old as the backup.
	unread := slices.DeleteFunc(r.engines.All(), func(e *view.Engine) bool {
		_, belongs := r.store.Nodes.Get(e.ID)
		return !belongs || e.Mirror.WasRead()
	})
	if len(unread) > 0 {
		return record, fault.Unavailable("the cluster was restored from a backup, and %s may have a newer %s: "+
			"wait for it, remove it with docker node rm, or pull, build or tag the image again", view.Names(unread), name)
	}
	return r.checkAgainstEngines(record)
}

// fromBackup reports whether a record was written before the store was last restored. Records of digests are
// exempt, because a digest cannot move.
func (r *Records) fromBackup(record store.Tag) bool {
	restoration, restored := r.store.Restored()
	return restored && !record.Restored.Equal(restoration.At) &&
		(len(record.LeftOn) > 0 || len(record.Images) > 0 && !IsDigest(record.Name))
}

// checkAgainstEngines returns what a restored tag means, given what the engines have under it. A node that
// disagrees with the record may have got a newer image after the backup, or may have been out of date all along.
func (r *Records) checkAgainstEngines(record store.Tag) (store.Tag, error) {
	holders := r.index.HoldersOf(record.Name)
	if len(holders) == 0 { // the tag was removed after the backup
		return store.Tag{Name: record.Name}, nil
	}
	recorded := r.imagesOf(record)
	agrees := func(held *view.Image) bool {
		return r.index.isAny(held, recorded) && (!held.Containerd || slices.ContainsFunc(recorded, func(i Identity) bool {
			return held.ID == i.Original || slices.Contains(r.index.CopyIDs(i), held.ID)
		}))
	}
	// If a copy was tagged after the restoration, this cluster did that from the record, so the time proves nothing.
	restoration, _ := r.store.Restored()
	writtenAt := func(held *view.Image) time.Time {
		tagged := held.Arrived.Add(held.Engine.Status().ClockLag)
		if tagged.After(held.Created) && tagged.Before(restoration.At) {
			return tagged
		}
		return held.Created
	}
	latest := slices.MaxFunc(holders, func(a, b *view.Image) int { return writtenAt(a).Compare(writtenAt(b)) })
	agreeing := first(holders, agrees)
	if agreeing != nil && (agrees(latest) || !writtenAt(latest).After(restoration.AsOf)) {
		// No date speaks against the record, but the classic store does not date a pull or a load.
		latest = first(holders, func(held *view.Image) bool {
			return held.Arrived.IsZero() && held.Platform == agreeing.Platform &&
				held.Created.After(agreeing.Created) && !agrees(held)
		})
		if latest == nil {
			return record, nil
		}
		if !slices.ContainsFunc(recorded, func(i Identity) bool { return i.inRegistry }) || !pulledAs(latest, record.Name) {
			return record, fault.Conflict("the cluster was restored from a backup, and %s means another image on %s "+
				"than on %s, with nothing to tell which is the later: pull, build or tag it again",
				record.Name, latest.Engine.Name(), agreeing.Engine.Name())
		}
	}
	record.Images = nil
	for _, held := range AllHeldBy(latest.Engine, latest.ID) {
		image := identityOf(held)
		image.inRegistry = pulledAs(held, record.Name)
		record.Images = append(record.Images, r.encode(image, held.ID))
	}
	return record, nil
}

// Update rewrites each record that is out of date, or that lists nodes which may still have a removed name. It
// passes the record through clean first, whose job is to remove the name from those nodes. A record whose name is
// locked is left for the next call. If a record cannot be stored, Update stops and returns its name.
func (r *Records) Update(ctx context.Context, clean func(store.Tag) store.Tag) (name string, err error) {
	allRead := len(r.engines.Unread(r.store)) == 0
	for _, listed := range r.store.Tags.All() {
		if _, changed := r.upToDate(listed, allRead); !changed && len(listed.LeftOn) == 0 {
			continue
		}
		if unlock, busy := r.Locks.Try(listed.Name); busy == nil {
			// The record is read again, since it may have been written before we got its lock.
			if record, changed := r.upToDate(r.store.Tags.Get(listed.Name), allRead); changed || !r.fromBackup(record) {
				_, err = r.Put(ctx, clean(record))
			}
			unlock()
		}
		if err != nil {
			return listed.Name, err
		}
	}
	return "", nil
}

// upToDate returns a record as it should now be stored: checked if it came from a backup, in format 2 once that
// can be written, and with the IDs that copies have got since. If allRead is set, every node's images are known.
func (r *Records) upToDate(stored store.Tag, allRead bool) (record store.Tag, changed bool) {
	record, err := r.Get(stored.Name)
	restored := r.fromBackup(stored)
	if err != nil || r.store.Format() < 2 || restored && time.Since(r.started) < rejoinTime {
		return stored, false
	}
	var images []store.TaggedImage
	for _, was := range record.Images {
		image := r.identity(record.Name, was)
		if was.Digest == "" {
			original := r.index.find(image, func(held *view.Image) bool { return held.ID == image.Original })
			if !allRead || original == nil {
				return stored, false
			}
			image.manifest, image.Copies = original.Manifest, r.copiesByFingerprint(record.Name, image)
		}
		if IsDigest(record.Name) && r.index.find(image, anyCopy) == nil && allRead {
			continue // nothing else deletes the record of a digest whose image has gone
		}
		images = append(images, r.encode(image, was.ID))
	}
	record.Images = images
	return record, restored || !slices.EqualFunc(stored.Images, images, store.TaggedImage.Equal)
}

// copiesByFingerprint returns the IDs of the copies that were made under a record of format 1, which does not list
// them. They must be recorded now, because an upgraded engine may describe them with another fingerprint.
func (r *Records) copiesByFingerprint(tag string, image Identity) (ids []string) {
	for _, held := range r.index.Samples(tag) {
		if held.ID != image.Original && r.index.Is(held, image) && r.index.covers(image.Original, held.ID) {
			ids = append(ids, held.ID)
		}
	}
	return ids
}
