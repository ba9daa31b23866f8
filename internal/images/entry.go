package images

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/rawjson"
)

// entry is one image as clients see it, whichever nodes have copies.
type entry struct {
	*engine.Image // the copy that speaks for it
	copies        []*engine.Image
	id            string
	tags, digests []string
}

// entries returns the images that healthy nodes have, newest first.
func (s *Service) entries() []*entry {
	var entries []*entry
	for _, fingerprint := range s.catalog.fingerprints() {
		if e := s.entry(fingerprint); e != nil {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return newestFirst(a.Content, b.Content) })
	return entries
}

// entry returns nil for an image that no healthy node has.
func (s *Service) entry(fingerprint string) *entry {
	copies := slices.DeleteFunc(s.catalog.copiesOf(fingerprint), func(image *engine.Image) bool { return !image.Engine.Healthy() })
	if len(copies) == 0 {
		return nil
	}
	e := &entry{copies: copies, id: s.publicID(copies[0]), tags: []string{}, digests: []string{}}
	e.Image = slices.MinFunc(copies, func(a, b *engine.Image) int {
		return cmp.Or(cmp.Compare(b.Engine.Status().Health, a.Engine.Status().Health),
			compareBool(b.ID == e.id, a.ID == e.id), originalFirst(a, b))
	})
	for _, tag := range s.store.TagsOf(fingerprint) {
		e.tags = append(e.tags, tag.Name)
	}
	for _, image := range copies {
		for _, tag := range image.Tags {
			if !slices.Contains(e.tags, tag) && s.counts(image, tag) {
				e.tags = append(e.tags, tag)
			}
		}
		for _, digest := range image.Digests {
			// The containerd store makes up a digest for a copy that it loads.
			if madeUp := image.ID != e.id && strings.HasSuffix(digest, image.ID); !madeUp {
				e.digests = append(e.digests, digest)
			}
		}
	}
	slices.Sort(e.tags)
	slices.Sort(e.digests)
	e.digests = slices.Compact(e.digests)
	return e
}

// publicID returns the one ID under which clients see an image. Compose
// recreates containers when it changes, so it must not as copies are made.
func (s *Service) publicID(held *engine.Image) string {
	return cmp.Or(s.recordedID(held.Fingerprint), s.catalog.keptID(held.Fingerprint), s.catalog.originalID(held))
}

func (s *Service) recordedID(fingerprint string) string {
	for _, tag := range s.store.TagsOf(fingerprint) {
		for _, image := range tag.Images {
			if image.Fingerprint == fingerprint {
				return image.ID
			}
		}
	}
	return ""
}

// originalFirst orders copies by age, so far as engines tell it. The classic store
// dates only what is tagged, so a copy that never had a name would seem the oldest.
func originalFirst(a, b *engine.Image) int {
	neverNamed := func(image *engine.Image) bool {
		return image.Arrived.IsZero() && len(image.Tags)+len(image.Digests) == 0
	}
	return cmp.Or(compareBool(neverNamed(a), neverNamed(b)), a.Arrived.Compare(b.Arrived), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Engine.ID, b.Engine.ID))
}

// PublicIDs returns a function that turns the ID of a container's image on its
// node into the one that clients see. It remembers its answers, and so is for
// one request.
func (s *Service) PublicIDs() func(*engine.Container) string {
	known := map[string]string{}
	return func(c *engine.Container) string {
		if known[c.ImageID] == "" {
			known[c.ImageID] = c.ImageID
			if held := heldBy(c.Engine, c.ImageID); held != nil {
				known[c.ImageID] = s.publicID(held)
			}
		}
		return known[c.ImageID]
	}
}

// find returns the image that ref means.
func (s *Service) find(ref string) (*entry, error) {
	choice, err := s.Choose(ref)
	if err != nil {
		return nil, err
	}
	return choice.best()
}

func (c *Choice) best() (*entry, error) {
	if len(c.candidates) > 0 {
		if e := c.service.entry(c.candidates[0].Fingerprint); e != nil {
			return e, nil
		}
	}
	return nil, c.Missing()
}

// present gives a node's description of the image the cluster's ID and names.
// It drops what only the containerd store reports: Compose would take the
// image's identity from there, which would then depend on the node.
func (e *entry) present(description string) *rawjson.Object {
	document := rawjson.From(gjson.Parse(description))
	document.Set("Id", rawjson.Encode(e.id))
	document.Set("RepoTags", rawjson.Encode(e.tags))
	document.Set("RepoDigests", rawjson.Encode(e.digests))
	document.Delete("Manifests")
	document.Delete("Descriptor")
	return &document
}

// summary returns the image's list entry.
func (s *Service) summary(e *entry) *rawjson.Object {
	summary := e.present(e.Summary)
	summary.Set("Containers", rawjson.Encode(len(s.users(e))))
	return summary
}

// users returns the containers of an image on all nodes, healthy or not.
func (s *Service) users(e *entry) []*engine.Container {
	var users []*engine.Container
	seen := map[string]bool{}
	for _, image := range s.catalog.copiesOf(e.Fingerprint) {
		if !seen[image.ID] {
			seen[image.ID] = true
			users = append(users, s.containers.UsingImage(image.ID)...)
		}
	}
	return users
}

// Inspect describes the image that ref means. Call is the client's.
func (s *Service) Inspect(ctx context.Context, ref string, call engine.Call) (string, error) {
	e, answer, err := s.ask(ctx, ref, "/json", call)
	if err != nil {
		return "", err
	}
	return e.present(answer.Raw).String(), nil
}

// History lists the layers of the image that ref means. Call is the client's.
func (s *Service) History(ctx context.Context, ref string, call engine.Call) (string, error) {
	e, answer, err := s.ask(ctx, ref, "/history", call)
	if err != nil {
		return "", err
	}
	var steps []string
	for _, step := range answer.Array() {
		document := rawjson.From(step)
		if document.Get("Id").Str == e.ID {
			document.Set("Id", rawjson.Encode(e.id))
			document.Set("Tags", rawjson.Encode(e.tags))
		}
		steps = append(steps, document.String())
	}
	return rawjson.Array(steps), nil
}

func (s *Service) ask(ctx context.Context, ref, route string, call engine.Call) (*entry, gjson.Result, error) {
	choice, err := s.Choose(ref)
	if err != nil {
		return nil, gjson.Result{}, err
	}
	choice.prefer(call.Query.Get("platform"))
	e, err := choice.best()
	if err != nil {
		return nil, gjson.Result{}, err
	}
	call.Path = "/images/" + e.ID + route
	answer, err := e.Engine.FetchJSON(ctx, call)
	return e, answer, err
}

// prefer puts first the candidate for a platform, which is given in JSON. If
// there is none the engine is left to judge: one copy may hold several platforms.
func (c *Choice) prefer(platformJSON string) {
	wanted := engine.Platform{OS: gjson.Get(platformJSON, "os").Str, Architecture: gjson.Get(platformJSON, "architecture").Str}
	slices.SortStableFunc(c.candidates, func(a, b *engine.Content) int { return compareBool(b.Platform == wanted, a.Platform == wanted) })
}
