package images

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// identity says which image is meant, for one platform.
//
// An engine's ID for an image is a digest, but the two image stores digest different things,
// and neither tells the other's. So an image is known by the ID of its original, and by those
// of the copies that a manager has made and checked. A copy that reached a node in another way,
// such as a pull into the other store, is recognized by its fingerprint.
type identity struct {
	original    string
	copies      []string
	platform    engine.Platform
	fingerprint string
	// manifest is the original's for this platform, if that is known.
	manifest string
	// inRegistry says that its record has it in the registry of the name that was asked for.
	inRegistry bool
	// unrecorded says that the nodes, and no record, have given the name this meaning.
	unrecorded bool
	// claim is set for a registry's digest, or an ID, for which there is only the word of some nodes.
	// On each node the image is then what that node has pulled by the digest, or a checked copy.
	// Its fingerprint is that node's word too, and so identifies nothing.
	claim string
}

// checkable reports whether a transfer can prove a copy to be the image. It cannot prove a
// claim, unless the digest is the image's ID.
func (i identity) checkable() bool { return i.claim == "" || strings.HasSuffix(i.claim, i.original) }

// byDigestOnly returns an identity that only the original and its checked copies have.
func (i identity) byDigestOnly() identity {
	i.claim = i.original
	return i
}

// form is what the equal copies of an image have in common.
type form struct {
	id, fingerprint, manifest string
	platform                  engine.Platform
	containerd                bool
}

func formOf(image *engine.Image) form {
	return form{image.ID, image.Fingerprint, image.Manifest, image.Platform, image.Containerd}
}

func identityOf(image *engine.Image) identity {
	return identity{original: image.ID, platform: image.Platform, fingerprint: image.Fingerprint, manifest: image.Manifest}
}

// isFor reports whether a form is for the identity's platform. Old records and old engines
// leave out the variant.
func (i identity) isFor(f form) bool {
	unstated := i.platform.Variant == "" || f.platform.Variant == ""
	return i.platform == f.platform || unstated && i.platform.OS == f.platform.OS && i.platform.Architecture == f.platform.Architecture &&
		(f.platform.Architecture == "arm" || i.fingerprint == f.fingerprint)
}

// recordedAs returns the identity that a tag's record gives an image.
func (s *Service) recordedAs(tag string, image store.TaggedImage) identity {
	return identity{
		original: s.originalOf(tag, image), copies: image.Copies,
		platform: parsePlatform(image.Platform), fingerprint: image.Fingerprint, manifest: image.Manifest, inRegistry: image.InRegistry,
	}
}

// originalOf returns the ID under which a recorded image was written. A record of format 1 has
// only the ID that clients see, which can be that of an earlier build with the same fingerprint.
// Then it is the last such build to have got the tag on any node.
func (s *Service) originalOf(tag string, image store.TaggedImage) string {
	if image.Digest != "" {
		return image.Digest
	}
	recorded := s.catalog.named(image.ID, anyCopy)
	isIndex := func(held *engine.Image) bool { return held.Manifest != held.ID }
	if len(recorded) == 0 && len(s.engines.Unread(s.store)) > 0 || len(recorded) > 0 && !recorded[0].Containerd {
		return image.ID
	}
	builds := s.catalog.named(tag, func(held *engine.Image) bool {
		// A copy that has come back from the classic store is a bare manifest.
		return held.Fingerprint == image.Fingerprint && (len(recorded) == 0 || held.Containerd && (isIndex(held) || !isIndex(recorded[0])))
	})
	if len(builds) == 0 {
		return image.ID
	}
	return slices.MaxFunc(append(builds, recorded...), func(a, b *engine.Image) int {
		return cmp.Or(compareBool(a.Containerd, b.Containerd), s.catalog.older(a.ID, b.ID))
	}).ID
}

// isOriginalOf reports whether a copy is the very one that a tag's record was written for.
func (s *Service) isOriginalOf(tag string, held *engine.Image) bool {
	record, _ := s.record(tag) // one in doubt may turn out to be right
	return slices.ContainsFunc(record.Images, func(image store.TaggedImage) bool { return s.originalOf(tag, image) == held.ID })
}

// meantBy returns the images of a record. An index in the containerd store is one image, so
// they include whatever other platforms of it the nodes have. Those are claims, which are never
// recorded: only a copy that the index's digest has proved, or a pull by that digest, is such a platform.
func (s *Service) meantBy(record store.Tag) []identity {
	var meant []identity
	for _, image := range record.Images {
		meant = append(meant, s.recordedAs(record.Name, image))
	}
	for _, recorded := range meant {
		for _, other := range s.catalog.named(recorded.original, anyCopy) {
			if !slices.ContainsFunc(meant, func(i identity) bool { return i.isFor(formOf(other)) }) {
				sibling := identityOf(other).byDigestOnly()
				sibling.inRegistry, sibling.copies = recorded.inRegistry, recorded.copies
				meant = append(meant, sibling)
			}
		}
	}
	return meant
}

// askedByID returns the identity by which to copy an image whose ID a client has named. Unless a
// record confirms it, the fingerprint is only a node's word, and could be that of any other image.
func (s *Service) askedByID(image identity) identity {
	if !image.unrecorded {
		return image
	}
	for _, record := range s.store.TagsOf(image.original) {
		for _, recorded := range record.Images {
			hasID := recorded.ID == image.original || recorded.Digest == image.original || slices.Contains(recorded.Copies, image.original)
			if hasID && recorded.Fingerprint == image.fingerprint {
				return image
			}
		}
	}
	return image.byDigestOnly()
}

// tagged describes an image for the store, with the ID that clients are to see. Format 1 has
// room for one ID, and the original's matters more.
func (s *Service) tagged(image identity, publicID string) store.TaggedImage {
	tagged := store.TaggedImage{Platform: image.platform.String(), Fingerprint: image.fingerprint, ID: image.original, InRegistry: image.inRegistry}
	if s.store.Format() >= 2 {
		tagged.ID, tagged.Digest, tagged.Manifest, tagged.Copies = publicID, image.original, image.manifest, s.catalog.copyIDs(image)
	}
	return tagged
}

// parsePlatform reads what Platform.String wrote.
func parsePlatform(text string) (p engine.Platform) {
	p.OS, text, _ = strings.Cut(text, "/")
	p.Architecture, p.Variant, _ = strings.Cut(text, "/")
	return p
}
