package images

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// heldAs returns a copy whose fingerprint no other ID has.
func heldAs(id, architecture string, containerd bool) *engine.Image {
	platform := engine.Platform{OS: "linux", Architecture: architecture}
	return &engine.Image{ID: id, Content: &engine.Content{Fingerprint: id + architecture, Platform: platform, Containerd: containerd}}
}

func TestIndexDoesNotStandInForAnImageThatWasCopiedFromIt(t *testing.T) {
	for _, ofIndex := range []bool{false, true} {
		source, copied := heldAs("source", "amd64", true), heldAs("copy", "amd64", false)
		c := newCatalog()
		c.replace(nil, []*engine.Image{source, copied})
		c.link(source.ID, copied.ID, ofIndex)

		if !c.is(copied, identityOf(source)) {
			t.Errorf("index %t: the copy is not taken for its source", ofIndex)
		}
		if taken, recorded := c.is(source, identityOf(copied)), len(c.copyIDs(identityOf(copied))) > 0; taken == ofIndex || recorded == ofIndex {
			t.Errorf("index %t: the source is taken for the copy: %t, and recorded as it: %t", ofIndex, taken, recorded)
		}
		if !slices.Contains(c.relatives(copied.ID), source.ID) || !c.covers(source.ID, copied.ID) {
			t.Errorf("index %t: the copy is not listed with its source", ofIndex)
		}
	}
}

func TestCopyOfAFurtherPlatformCountsAfterARestart(t *testing.T) {
	s := &Service{catalog: newCatalog()}
	copied, stranger := heldAs("copy", "arm64", false), heldAs("stranger", "arm64", false)
	s.catalog.replace(nil, []*engine.Image{heldAs("index", "amd64", true), heldAs("index", "arm64", true), copied, stranger})
	record := store.Tag{Name: "app:1", Images: []store.TaggedImage{{Platform: "linux/amd64", Digest: "index", Copies: []string{copied.ID}}}}

	choice := Choice{service: s, meant: s.meantBy(record)}
	if !choice.includes(copied) || choice.includes(stranger) {
		t.Errorf("the tag means the copy: %t, and the stranger: %t", choice.includes(copied), choice.includes(stranger))
	}
}
