package images

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/store"
)

// Push pushes a tag, or each tag of a repository, from a node that has it. Call
// is the client's.
func (s *Service) Push(ctx context.Context, ref string, call engine.Call, progress Progress) error {
	choices, err := s.expand([]string{ref})
	if err != nil {
		return err
	}
	for _, choice := range choices {
		if !choice.name.isTag {
			return fault.Invalid("cannot push a digest reference")
		}
		choice.prefer(call.Query.Get("platform"))
		if err := s.push(ctx, choice, call, progress); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) push(ctx context.Context, choice *Choice, call engine.Call, progress Progress) error {
	tag := choice.name.text
	repository, version := SplitTag(tag)
	if choice.unknown() {
		return fault.NotFound("An image does not exist locally with the tag: %s", repository)
	}
	image, err := choice.best()
	if err != nil {
		return err
	}
	// A copy that has the tag already is sure to be allowed to keep it.
	held := image.Image
	if !slices.Contains(held.Tags, tag) {
		held = cmp.Or(first(image.copies, func(c *engine.Image) bool { return slices.Contains(c.Tags, tag) }), held)
	}
	if tagged, err := s.correctTag(ctx, held.Engine, tag, held.ID, held.Content); err != nil || !tagged {
		return cmp.Or(err, errTagBusy(tag))
	}

	call.Path, call.Query = "/images/"+repository+"/push", maps.Clone(call.Query)
	call.Query.Set("tag", version)
	if err := follow(ctx, held.Engine, call, progress); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	return cmp.Or(held.Engine.RefreshImages(ctx), s.updateRecord(ctx, tag, func(record *store.Tag) {
		for i, recorded := range record.Images {
			if recorded.Fingerprint == image.Fingerprint {
				record.Images[i].InRegistry = true
			}
		}
	}))
}

func errTagBusy(tag string) error {
	return fault.Conflict("%s is being changed by another request: try again when that has finished", tag)
}

// Gather brings images together on one node, so that its engine can write them
// into one archive. It returns what they are called there.
func (s *Service) Gather(ctx context.Context, refs []string, platformJSON string) (*engine.Engine, []string, error) {
	choices, err := s.expand(refs)
	if err != nil {
		return nil, nil, err
	}
	wanted := make([]*entry, len(choices))
	for i, choice := range choices {
		choice.prefer(platformJSON)
		if wanted[i], err = choice.best(); err != nil {
			return nil, nil, err
		}
	}
	e := s.gatherer(wanted)
	if e == nil {
		return nil, nil, fault.Invalid("no one node can hold all of these images, which are for different platforms: save them apart")
	}

	names := make([]string, len(choices))
	for i, choice := range choices {
		name := choice.name
		if names[i], err = s.bring(ctx, name, wanted[i].Content, e); err != nil {
			return nil, nil, err
		}
		if !name.isTag {
			continue
		}
		if tagged, err := s.correctTag(ctx, e, name.text, names[i], wanted[i].Content); err != nil || !tagged {
			return nil, nil, cmp.Or(err, errTagBusy(name.text))
		}
		names[i] = name.text
	}
	return e, names, nil
}

// gatherer returns the node that lacks the fewest of the images and can run
// those, or nil. Of equals it prefers one with the IDs that clients see.
func (s *Service) gatherer(wanted []*entry) (best *engine.Engine) {
	bestScore := -1
	for _, e := range s.engines.Healthy() {
		score := 0
		for _, image := range wanted {
			switch held := copyOn(e, image.Fingerprint); {
			case held == image.Image:
				score += len(wanted) + 2
			case held != nil:
				score += len(wanted) + 1
			case !slices.Contains(e.Status().Platforms, image.Platform):
				score = math.MinInt / 2
			}
		}
		if score > bestScore {
			best, bestScore = e, score
		}
	}
	return best
}

// expand resolves references, of which a bare repository means all of its tags.
func (s *Service) expand(refs []string) ([]*Choice, error) {
	var choices []*Choice
	for _, ref := range refs {
		if tags := s.tagsOfRepository(ref); len(tags) > 0 {
			for _, tag := range tags {
				choices = append(choices, s.chooseTag(tag))
			}
			continue
		}
		choice, err := s.Choose(ref)
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
	}
	return choices, nil
}

// tagsOfRepository includes the recorded tags whose nodes are away, so that none
// is left out without a word.
func (s *Service) tagsOfRepository(ref string) []string {
	wanted, whole := wholeRepository(ref)
	if !whole {
		return nil
	}
	var tags []string
	for _, e := range s.entries() {
		tags = append(tags, e.tags...)
	}
	for _, record := range s.store.Tags() {
		if slices.ContainsFunc(record.Images, func(image store.TaggedImage) bool { return len(s.mayHold(image.Fingerprint)) > 0 }) {
			tags = append(tags, record.Name)
		}
	}
	slices.Sort(tags)
	return slices.DeleteFunc(slices.Compact(tags), func(tag string) bool {
		repository, _ := SplitTag(tag)
		return repository != wanted
	})
}
