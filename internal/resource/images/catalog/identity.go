package catalog

import (
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Identity says which image is meant, for one platform.
//
// An engine's ID for an image is a digest, but the classic and the containerd image store digest different things,
// and neither reports the other's ID. So an image is identified by the ID of its original, together with the IDs of
// the copies that a manager has made and verified. A copy that reached a node in some other way, such as a pull
// into the other store, is recognized by its fingerprint.
type Identity struct {
	// Original is the ID that the image got on the node where it was built, loaded or pulled.
	Original string
	// Copies has the other IDs that its record lists for verified copies.
	Copies      []string
	Platform    engine.Platform
	Fingerprint string
	// RequiredDigest is a registry's digest or an ID that some nodes report for the image, but that no record
	// confirms. The fingerprint comes from the same nodes, and so proves nothing. A node then has the image only
	// if it has pulled it by this digest, or holds a verified copy.
	RequiredDigest string

	manifest   string // the digest of the original's manifest for this platform, if known
	inRegistry bool   // its record says that it was pulled or pushed under the name that was asked for
	unrecorded bool   // the name has no record, and has this meaning from the nodes
}

func identityOf(held *view.Image) Identity { return formOf(held).identity() }

// Verifiable reports whether a transfer can prove that a copy is this image. It cannot prove a required digest,
// unless that digest is also the image's ID.
func (i Identity) Verifiable() bool {
	return i.RequiredDigest == "" || strings.HasSuffix(i.RequiredDigest, i.Original)
}

// byDigestOnly returns an identity that matches only the original and its verified copies.
func (i Identity) byDigestOnly() Identity {
	i.RequiredDigest = i.Original
	return i
}

// SamePlatform reports whether a copy is for this image's platform.
func (i Identity) SamePlatform(held *view.Image) bool { return i.isFor(formOf(held)) }

// isFor is SamePlatform for a form. Old records and old engines leave out the platform's variant.
func (i Identity) isFor(f form) bool {
	own, other := i.Platform, f.platform
	if own.Variant != "" && other.Variant != "" || own == other {
		return own == other
	}
	return own.OS == other.OS && own.Architecture == other.Architecture &&
		(other.Architecture == "arm" || i.Fingerprint == f.fingerprint)
}

// form is what identical copies of an image have in common, on whichever node they are.
type form struct {
	id, fingerprint, manifest string
	platform                  engine.Platform
	containerd                bool
}

func formOf(held *view.Image) form {
	return form{held.ID, held.Fingerprint, held.Manifest, held.Platform, held.Containerd}
}

func (f form) identity() Identity {
	return Identity{Original: f.id, Platform: f.platform, Fingerprint: f.fingerprint, manifest: f.manifest}
}

// parsePlatform reads what Platform.String wrote. Unlike engine.ParsePlatform, it neither checks nor normalizes.
func parsePlatform(text string) (p engine.Platform) {
	p.OS, text, _ = strings.Cut(text, "/")
	p.Architecture, p.Variant, _ = strings.Cut(text, "/")
	return p
}
