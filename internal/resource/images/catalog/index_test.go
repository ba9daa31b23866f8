package catalog

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// heldAs returns a copy whose fingerprint no other ID has.
func heldAs(id, architecture string, containerd bool) *view.Image {
	platform := engine.Platform{OS: "linux", Architecture: architecture}
	content := &engine.Content{Fingerprint: id + architecture, Platform: platform, Containerd: containerd}
	return &view.Image{ID: id, Content: content}
}

func TestIndexOfSeveralImagesIsNoCopyOfOneOfThem(t *testing.T) {
	for _, multiImage := range []bool{false, true} {
		source, copied := heldAs("source", "amd64", true), heldAs("copy", "amd64", false)
		x := newIndex()
		x.Replace(nil, []*view.Image{source, copied})
		x.Link(source.ID, copied.ID, multiImage)

		if !x.Is(copied, identityOf(source)) {
			t.Errorf("index %t: the copy is not taken for its source", multiImage)
		}
		taken, recorded := x.Is(source, identityOf(copied)), len(x.CopyIDs(identityOf(copied))) > 0
		if taken == multiImage || recorded == multiImage {
			t.Errorf("index %t: the source is taken for the copy: %t, and recorded as it: %t", multiImage, taken, recorded)
		}
		if !slices.Contains(x.relatives(copied.ID), source.ID) || !x.covers(source.ID, copied.ID) {
			t.Errorf("index %t: the copy is not listed with its source", multiImage)
		}
	}
}

func TestCopyOfAFurtherPlatformCountsAfterARestart(t *testing.T) {
	x := newIndex()
	copied, unrelated := heldAs("copy", "arm64", false), heldAs("unrelated", "arm64", false)
	x.Replace(nil, []*view.Image{heldAs("index", "amd64", true), heldAs("index", "arm64", true), copied, unrelated})
	recorded := store.TaggedImage{Platform: "linux/amd64", Digest: "index", Copies: []string{copied.ID}}

	images := (&Records{index: x}).imagesOf(store.Tag{Name: "app:1", Images: []store.TaggedImage{recorded}})
	if !x.isAny(copied, images) || x.isAny(unrelated, images) {
		t.Errorf("the tag means the copy: %t, and the other image: %t", x.isAny(copied, images), x.isAny(unrelated, images))
	}
}

func TestFingerprintJoinsImagesOnlyAcrossTheTwoStores(t *testing.T) {
	original := heldAs("original", "amd64", false)
	for _, containerd := range []bool{false, true} {
		alike := heldAs("alike", "amd64", containerd)
		alike.Fingerprint = original.Fingerprint
		x := newIndex()
		x.Replace(nil, []*view.Image{original, alike})
		if got := x.Is(alike, identityOf(original)); got != containerd {
			t.Errorf("containerd %t: taken for a copy: %t", containerd, got)
		}
		if x.Is(alike, identityOf(original).byDigestOnly()) {
			t.Errorf("containerd %t: a fingerprint is accepted where a digest is required", containerd)
		}
	}
}

func TestIndexForgetsWhatNoNodeHas(t *testing.T) {
	copies := []*view.Image{heldAs("source", "amd64", true), heldAs("copy", "amd64", false)}
	x := newIndex()
	x.Replace(nil, copies)
	x.MarkSource("source")
	x.Link("source", "copy", true)
	x.compareAge("source", "copy")
	x.Replace(copies, nil)
	if len(x.byName)+len(x.byFingerprint)+len(x.links)+len(x.multiImage)+len(x.sources)+len(x.earliest) > 0 {
		t.Errorf("the index still holds something: %+v", x)
	}
}
