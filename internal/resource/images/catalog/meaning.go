package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/pkg/stringid"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Meaning is what a reference to an image stands for at one moment.
type Meaning struct {
	Ref
	// Images has an image for each platform, best first, whether or not a healthy node has it.
	Images []Identity
	// Available has those of the Images that a healthy node has.
	Available []Candidate
	// Platform is the one that was passed to For, if any was.
	Platform engine.Platform
	// Recorded is set if the meaning comes from a record in the store, and not from the engines.
	Recorded bool
	// Disputed is set if the tag has no record, and nodes have different images under it. Lists then show the
	// newest of them under the tag, but the tag cannot be used. See Dispute.
	Disputed bool
	// Refusal is set if the name cannot be resolved for now, and says why.
	Refusal error

	catalog *Catalog
}

// Candidate is an image together with one usable copy of it.
type Candidate struct {
	Identity
	Held *view.Image
}

// Located returns a copy of m, in which Available shows where its images are now.
func (m Meaning) Located() *Meaning {
	m.Available = nil
	for _, image := range m.Images {
		if held := m.catalog.Index.find(image, m.catalog.isUsable); held != nil {
			m.Available = append(m.Available, Candidate{image, held})
		}
	}
	return &m
}

// Unknown reports whether neither the store nor a healthy node knows the name.
func (m *Meaning) Unknown() bool { return len(m.Available) == 0 && !m.Recorded }

// Includes reports whether held is a copy of one of the images that the reference means.
func (m *Meaning) Includes(held *view.Image) bool { return m.catalog.Index.isAny(held, m.Images) }

// For narrows the available images to those that a platform can run. The zero platform changes nothing.
func (m *Meaning) For(platform engine.Platform) {
	if platform == (engine.Platform{}) {
		return
	}
	m.Platform = platform
	exact := slices.ContainsFunc(m.Available, func(image Candidate) bool { return image.Held.Platform == platform })
	m.Available = slices.DeleteFunc(m.Available, func(image Candidate) bool {
		return !platform.Runs(image.Held.Platform) || exact && image.Held.Platform != platform
	})
}

// Prefer puts the available image for a platform first. The platform is in JSON, as the API has it. Unlike For, it
// drops nothing, which leaves it to the engine to refuse a platform that the image lacks.
func (m *Meaning) Prefer(platformJSON string) {
	asked := gjson.GetMany(platformJSON, "os", "architecture", "variant")
	wanted := engine.Platform{OS: asked[0].Str, Architecture: asked[1].Str, Variant: asked[2].Str}
	merit := func(c Candidate) int { return Rank(c.Held.Platform == wanted, wanted.Runs(c.Held.Platform)) }
	slices.SortStableFunc(m.Available, func(a, b Candidate) int { return merit(b) - merit(a) })
}

// Candidates returns the contents of the available images, best first.
func (m *Meaning) Candidates() (contents []*engine.Content) {
	for _, image := range m.Available {
		contents = append(contents, image.Held.Content)
	}
	return contents
}

// RunsOn reports whether the image is available for a platform that e can run.
func (m *Meaning) RunsOn(e *view.Engine) bool { return m.BestFor(e) != nil }

// BestFor returns the available image that suits e best, or nil. Among the variants of an architecture, that is
// the latest one which e can run, or the earliest if e does not report its own variant.
func (m *Meaning) BestFor(e *view.Engine) (best *Candidate) {
	for _, platform := range e.Status().Platforms {
		for i, image := range m.Available {
			if !platform.Runs(image.Held.Platform) {
				continue
			}
			variant, wantLatest := image.Held.Platform.Variant, platform.Variant != ""
			if best == nil || variant != best.Held.Platform.Variant && (variant > best.Held.Platform.Variant) == wantLatest {
				best = &m.Available[i]
			}
		}
		if best != nil {
			break
		}
	}
	return best
}

// HeldBy reports whether e has any image under the reference's name.
func (m *Meaning) HeldBy(e *view.Engine) bool { return HeldBy(e, m.Name) != nil }

// SatisfiedOn reports whether what e has under the reference's name is the right image for it to run.
func (m *Meaning) SatisfiedOn(e *view.Engine) bool {
	own := AllHeldBy(e, m.Name)
	if len(own) == 0 || slices.ContainsFunc(own, func(held *view.Image) bool { return !m.Includes(held) }) {
		return false
	}
	// A pull or a load may have left e with another platform's image.
	image := m.BestFor(e)
	return image == nil || slices.ContainsFunc(own, image.SamePlatform)
}

// Holders returns the IDs of the nodes that have a copy of an available image.
func (m *Meaning) Holders() map[string]bool {
	holders := map[string]bool{}
	for _, image := range m.Available {
		for _, held := range m.catalog.Index.CopiesOf(image.Identity) {
			holders[held.Engine.ID] = true
		}
	}
	return holders
}

// InRegistry reports whether a pull of the name would fetch the image.
func (m *Meaning) InRegistry() bool {
	return IsDigest(m.Name) || slices.ContainsFunc(m.Images, m.canPull)
}

func (m *Meaning) canPull(image Identity) bool {
	if m.Recorded || !m.IsTag {
		return image.inRegistry || IsDigest(m.Name)
	}
	return m.catalog.Index.find(image, func(held *view.Image) bool { return pulledAs(held, m.Name) }) != nil
}

// Missing returns the error for an image that no healthy node has. Normally that is an engine's 404, which makes
// clients pull. But if the image came from no registry and its node is only away, the error is a 503, because a
// pull could fetch an unrelated image of the same name.
func (m *Meaning) Missing() error {
	if m.Refusal != nil {
		return m.Refusal
	}
	for _, image := range m.Images {
		if m.catalog.Index.find(image, m.catalog.isUsable) != nil || m.canPull(image) {
			continue
		}
		if away := m.catalog.MayHold(image); len(away) > 0 {
			return fault.Unavailable("image %s is on no healthy node: wait for %s, or build, load or pull it again",
				m.Name, view.Names(away))
		}
	}
	return fault.NotFound("No such image: %s", m.Name)
}

// Dispute returns an error if the tag has no record, and nodes have different images under it for one platform.
// Picking one of them would let a single node replace the others' image.
//
// A node for which beingWritten is true is ignored, since it differs only until its write has been recorded.
func (m *Meaning) Dispute(beingWritten func(e *view.Engine, tag string) bool) error {
	if !m.Disputed {
		return nil
	}
	index, records := m.catalog.Index, m.catalog.Records
	firstOf, nodes, differ := map[engine.Platform]*view.Image{}, map[string][]*view.Engine{}, false
	for _, held := range index.HoldersOf(m.Name) {
		if !beingWritten(held.Engine, m.Name) && records.IsCurrent(held, m.Name) {
			firstOf[held.Platform] = cmp.Or(firstOf[held.Platform], held)
			differ = differ || !index.Is(held, identityOf(firstOf[held.Platform]))
			nodes[held.ID] = append(nodes[held.ID], held.Engine)
		}
	}
	// A write may have been recorded since the tag was resolved.
	if record, _ := records.Get(m.Name); !differ || len(record.Images) > 0 {
		return nil
	}
	var meanings []string
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		meanings = append(meanings, stringid.TruncateID(id)+" on "+view.Names(nodes[id]))
	}
	return fault.Conflict("%s means different images on different nodes (%s): "+
		"choose one with `docker tag ID %[1]s`, or pull or build it again", m.Name, strings.Join(meanings, "; "))
}

// RecordAs returns the record that would give a tag this meaning.
func (m *Meaning) RecordAs(tag string) store.Tag {
	c := m.catalog
	record, earlier := store.Tag{Name: tag}, c.Records.imagesOf(c.store.Tags.Get(tag))
	for _, image := range m.Images {
		if len(c.MayHold(image)) == 0 || m.Recorded && image.RequiredDigest != "" {
			continue
		}
		if held := c.Index.find(image, anyCopy); held != nil && held.ID != image.Original {
			image = identityOf(held) // the original is gone, so the copy that is left takes its place
		}
		image.inRegistry = slices.ContainsFunc(earlier, func(i Identity) bool {
			return i.inRegistry && i.Original == image.Original
		})
		encoded := c.Records.encode(image, c.PublicID(image.Original))
		if !slices.ContainsFunc(record.Images, func(i store.TaggedImage) bool { return i.Platform == encoded.Platform }) {
			record.Images = append(record.Images, encoded)
		}
	}
	return record
}

// Entries returns the different images among the available ones, best first.
func (m *Meaning) Entries() (entries []*Entry) {
	for _, image := range m.Available {
		e := m.catalog.EntryOf(image.Held.ID)
		if e != nil && !slices.ContainsFunc(entries, func(other *Entry) bool { return other.ID == e.ID }) {
			entries = append(entries, e)
		}
	}
	return entries
}

// BestEntry returns the first of the Entries, or the error for a missing image.
func (m *Meaning) BestEntry() (*Entry, error) {
	if entries := m.Entries(); len(entries) > 0 {
		return entries[0], nil
	}
	return nil, m.Missing()
}
