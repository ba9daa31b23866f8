package images

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// rejoinTime is how long the tags of a restored store stay open to correction after a manager
// has started. A node that joined after the backup is unknown until it is heard from.
const rejoinTime = time.Minute

// record returns the record of a name. One that has come from a backup is first checked against
// the engines, and the error says why that cannot be done yet.
func (s *Service) record(name string) (store.Tag, error) {
	record := s.store.Tag(name)
	restoration, doubtful := s.fromBackup(record)
	if !doubtful {
		return record, nil
	}
	if len(record.Images) == 0 { // it was removed then, and may have been made again since
		return store.Tag{Name: name}, nil
	}
	// A saved view of a node can be as old as the backup.
	unread := slices.DeleteFunc(s.engines.All(), func(e *engine.Engine) bool {
		_, belongs := s.store.Node(e.ID)
		return !belongs || e.WasRead()
	})
	if len(unread) > 0 {
		return record, fault.Unavailable("the cluster was restored from a backup, and %s may have a newer %s: "+
			"wait for it, remove it with docker node rm, or pull, build or tag the image again", roster.Names(unread), name)
	}
	return s.checkAgainstEngines(record, restoration)
}

// fromBackup reports whether a tag's record is older than the store's last restoration.
func (s *Service) fromBackup(record store.Tag) (store.Restoration, bool) {
	restoration, restored := s.store.Restored()
	return restoration, restored && !record.Restored.Equal(restoration.At) &&
		(len(record.LeftOn) > 0 || len(record.Images) > 0 && !(name{text: record.Name}).isDigest())
}

// checkAgainstEngines returns what a restored tag means, given what the engines have under it.
// A node that disagrees with the record may be ahead of it, or may have been behind all along.
func (s *Service) checkAgainstEngines(record store.Tag, restoration store.Restoration) (store.Tag, error) {
	recorded := &Choice{service: s, meant: s.meantBy(record), recorded: true}
	holders := s.catalog.holdersOf(record.Name)
	if len(holders) == 0 { // it has been removed since
		return store.Tag{Name: record.Name}, nil
	}
	agrees := func(held *engine.Image) bool {
		return recorded.includes(held) && (!held.Containerd || slices.ContainsFunc(recorded.meant, func(image identity) bool {
			return held.ID == image.original || slices.Contains(s.catalog.copyIDs(image), held.ID)
		}))
	}
	// What has been tagged since the restoration was copied by this cluster, and proves nothing.
	writtenAt := func(held *engine.Image) time.Time {
		if tagged := held.Arrived.Add(held.Engine.Status().ClockLag); tagged.After(held.Created) && tagged.Before(restoration.At) {
			return tagged
		}
		return held.Created
	}
	latest := slices.MaxFunc(holders, func(a, b *engine.Image) int { return writtenAt(a).Compare(writtenAt(b)) })
	witness := first(holders, agrees)
	if witness != nil && (agrees(latest) || !writtenAt(latest).After(restoration.AsOf)) {
		// The classic store does not date a pull or a load.
		latest = first(holders, func(held *engine.Image) bool {
			return held.Arrived.IsZero() && held.Platform == witness.Platform && held.Created.After(witness.Created) && !agrees(held)
		})
		if latest == nil {
			return record, nil
		}
		if !recorded.InRegistry() || !pulledAs(latest, record.Name) {
			return record, fault.Conflict("the cluster was restored from a backup, and %s means another image on %s than on %s, "+
				"with nothing to tell which is the later: pull, build or tag it again", record.Name, latest.Engine.Name(), witness.Engine.Name())
		}
	}
	record.Images = nil
	for _, held := range platformsHeld(latest.Engine, latest.ID) {
		image := identityOf(held)
		image.inRegistry = pulledAs(held, record.Name)
		record.Images = append(record.Images, s.tagged(image, held.ID))
	}
	return record, nil
}

// put stores a record. The caller has the name's turn.
func (s *Service) put(ctx context.Context, record store.Tag) error {
	restoration, _ := s.store.Restored()
	record.Restored = restoration.At
	return s.store.PutTag(ctx, record)
}

// upToDate returns a record as it should now be stored: checked if it has come from a backup,
// in format 2 once that can be written, and with the IDs that copies have got since.
// AllRead says that the images of every node are known.
func (s *Service) upToDate(stored store.Tag, allRead bool) (record store.Tag, changed bool) {
	record, doubt := s.record(stored.Name)
	_, restored := s.fromBackup(stored)
	if doubt != nil || s.store.Format() < 2 || restored && time.Since(s.started) < rejoinTime {
		return stored, false
	}
	var images []store.TaggedImage
	for _, was := range record.Images {
		image := s.recordedAs(record.Name, was)
		if was.Digest == "" {
			original := s.catalog.find(image, func(held *engine.Image) bool { return held.ID == image.original })
			if !allRead || original == nil {
				return stored, false
			}
			image.manifest, image.copies = original.Manifest, s.copiesByFingerprint(record.Name, image)
		}
		if (name{text: record.Name}).isDigest() && s.catalog.find(image, anyCopy) == nil && allRead {
			continue // nothing else ends the record of a digest whose image has gone
		}
		images = append(images, s.tagged(image, was.ID))
	}
	record.Images = images
	return record, restored || !slices.EqualFunc(stored.Images, images, store.TaggedImage.Equal)
}

// copiesByFingerprint returns the IDs of the copies that were made under a record of format 1,
// while their engines still describe them as they did then.
func (s *Service) copiesByFingerprint(tag string, image identity) (ids []string) {
	for _, held := range s.catalog.named(tag, anyCopy) {
		if held.ID != image.original && s.catalog.is(held, image) && s.catalog.covers(image.original, held.ID) {
			ids = append(ids, held.ID)
		}
	}
	return ids
}
