package images

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// pushedDigest finds the digest in the last line of a push.
var pushedDigest = regexp.MustCompile(`^\S+: digest: (sha256:[0-9a-f]{64}) `)

// export is an image on its way to a registry or into an archive.
type export struct {
	name name
	// parts has the platforms that go, which are all under one original.
	parts []identity
	// exact says that only the original will do. A copy of an index runs the same, but can
	// lack its other platforms, its annotations and its attestations.
	exact bool
}

// exportOf returns what to push or save for a choice, and for a platform in JSON or none.
func (s *Service) exportOf(choice *Choice, platformJSON string) (*export, error) {
	choice.prefer(platformJSON)
	if len(choice.candidates) == 0 {
		return nil, choice.Missing()
	}
	best := choice.candidates[0]
	x := &export{name: choice.name, parts: []identity{best.identity}}
	for _, image := range choice.meant {
		if platformJSON == "" && image.original == best.original && image.platform != best.platform {
			x.parts = append(x.parts, image)
		}
	}
	if !choice.recorded && len(x.parts) == 1 && best.held.ID != best.original {
		return x, nil // the engines' own tags are all as good as each other
	}
	originals := s.catalog.named(best.original, anyCopy)
	// A pulled image that no node can save is not lost in a copy: its registry has all of it.
	x.exact = len(x.parts) > 1 || slices.ContainsFunc(originals, func(held *engine.Image) bool { return held.Containerd && !held.Partial }) ||
		len(originals) == 0 && best.held.Containerd && !slices.Contains(best.copies, best.held.ID)
	for _, part := range x.parts {
		if !x.exact || s.catalog.find(part, func(held *engine.Image) bool { return held.ID == part.original && held.Engine.Healthy() }) != nil {
			continue
		}
		away := holdingNodes(slices.DeleteFunc(s.catalog.copiesOf(part), func(held *engine.Image) bool { return held.ID != part.original }))
		if len(away) > 0 {
			return nil, fault.Unavailable("no healthy node has all of %s: wait for %s, or build, load or pull it again", x.name.text, roster.Names(away))
		}
		return nil, fault.Conflict("no node has %s as it was written, only a copy that runs the same: "+
			"build, load or pull it again, or accept the copy with `docker tag %[1]s %[1]s`", x.name.text)
	}
	return x, nil
}

func holdingNodes(copies []*engine.Image) (nodes []*engine.Engine) {
	for _, held := range copies {
		nodes = append(nodes, held.Engine)
	}
	return nodes
}

// gather brings images together on one node, and returns its copy of each. If whole is set,
// the node must be able to save them.
func (s *Service) gather(ctx context.Context, exports []*export, whole bool) ([]*engine.Image, error) {
	e := s.gatherer(exports, whole)
	if e == nil && len(exports) > 1 {
		return nil, fault.Invalid("no one node can hold and save all of these images: save them apart")
	} else if e == nil {
		return nil, errPartial(exports[0])
	}
	copies := make([]*engine.Image, len(exports))
	for i, x := range exports {
		for _, part := range x.parts {
			held, err := s.bring(ctx, x.name, part, e, x.exact)
			if err != nil {
				return nil, err
			} else if whole && held.Partial {
				return nil, errPartial(x)
			}
			copies[i] = held
		}
		if x.name.isTag {
			if tagged, err := s.correctTag(ctx, copies[i], x.name.text, always); err != nil || !tagged {
				return nil, cmp.Or(err, errTagBusy(x.name.text))
			}
		}
	}
	return copies, nil
}

func errPartial(x *export) error {
	return fault.Conflict("no node can save %s into an archive that would load: the containerd image store did not download "+
		"a layer that it had from a loaded image. Remove both images, and pull this one first", x.name.text)
}

func errTagBusy(tag string) error {
	return fault.Conflict("%s is being changed by another request: try again when that has finished", tag)
}

// gatherer returns the node that lacks the fewest of the images and can hold those, or nil. Of
// equals it prefers one with the originals, and then one with their tags.
func (s *Service) gatherer(exports []*export, whole bool) (best *engine.Engine) {
	bestScore := -1
	for _, e := range s.engines.Healthy() {
		score := 0
		for _, x := range exports {
			for _, part := range x.parts {
				switch held := s.copyOn(e, part); {
				case held != nil && held.Partial && whole, x.exact && !e.Status().ContainerdStore, held == nil && !x.exact && !runs(e, part.platform):
					score -= math.MaxInt32
				case held != nil && (held.ID == part.original || !x.exact):
					score += 4*len(exports) + 2*oneIf(held.ID == part.original) + oneIf(goesBy(held, x.name.text))
				}
			}
		}
		if score > bestScore {
			best, bestScore = e, score
		}
	}
	return best
}

func oneIf(condition bool) int { return compareBool(condition, false) }

// Push pushes a tag, or each tag of a repository, from a node that has it. Call
// is the client's.
func (s *Service) Push(ctx context.Context, ref string, call engine.Call, progress Progress) error {
	keeper := s.NewKeeper()
	defer keeper.Release()
	choices, err := keeper.expand([]string{ref})
	if err != nil {
		return err
	}
	for _, choice := range choices {
		if !choice.name.isTag {
			return fault.Invalid("cannot push a digest reference")
		}
		if err := s.push(ctx, choice, call, progress); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) push(ctx context.Context, choice *Choice, call engine.Call, progress Progress) error {
	tag := choice.name.text
	repository, version := SplitTag(tag)
	if len(choice.meant) == 0 && choice.refusal == nil {
		return fault.NotFound("An image does not exist locally with the tag: %s", repository)
	}
	x, err := s.exportOf(choice, call.Query.Get("platform"))
	if err != nil {
		return err
	}
	copies, err := s.gather(ctx, []*export{x}, false)
	if err != nil {
		return err
	}

	held, digest := copies[0], ""
	call.Path, call.Query = "/images/"+repository+"/push", maps.Clone(call.Query)
	call.Query.Set("tag", version)
	err = follow(ctx, held.Engine, call, func(message string) error {
		if found := pushedDigest.FindStringSubmatch(gjson.Get(message, "status").Str); found != nil {
			digest = repository + "@" + found[1]
		}
		return progress(message)
	})
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := cmp.Or(held.Engine.RefreshImages(ctx), s.recordPush(ctx, tag, x.parts[0].original)); err != nil {
		return fmt.Errorf("%s was pushed, but the cluster could not note that: %w", tag, err)
	}
	if digest != "" {
		s.recordDigest(ctx, digest, platformsHeld(held.Engine, held.ID))
	}
	return nil
}

// recordPush notes that a tag's image is in its registry, unless the tag has moved on.
func (s *Service) recordPush(ctx context.Context, tag, original string) error {
	end, err := s.turns.Take(ctx, tag)
	if err != nil {
		return err
	}
	defer end()
	record, doubt := s.record(tag)
	if doubt != nil {
		return doubt
	}
	record.Images = slices.Clone(record.Images)
	for i, image := range record.Images {
		record.Images[i].InRegistry = image.InRegistry || s.originalOf(tag, image) == original
	}
	return s.put(ctx, record)
}

// Save has one node write images into an archive, and passes its answer to relay. Call is the
// client's. The answer's body ends with an error if the archive would not load.
func (s *Service) Save(ctx context.Context, refs []string, call engine.Call, relay func(*http.Response)) error {
	keeper := s.NewKeeper()
	defer keeper.Release()
	choices, err := keeper.expand(refs)
	if err != nil {
		return err
	}
	platformJSON := call.Query.Get("platform")
	exports := make([]*export, len(choices))
	for i, choice := range choices {
		if exports[i], err = s.exportOf(choice, platformJSON); err != nil {
			return err
		}
	}
	copies, err := s.gather(ctx, exports, true)
	if err != nil {
		return err
	}
	names := make([]string, len(copies))
	for i, held := range copies {
		if names[i] = held.ID; exports[i].name.isTag {
			names[i] = exports[i].name.text
			// Bringing the later images may have taken long.
			if own := heldBy(held.Engine, names[i]); own == nil || own.ID != held.ID {
				return errTagBusy(names[i])
			}
		}
	}

	e := copies[0].Engine
	ctx, cancel := e.WhileHealthy(ctx)
	defer cancel()
	call.Query["names"] = names
	answer, err := e.Open(ctx, call)
	if err != nil {
		return err
	}
	archive := answer.Body
	defer archive.Close()
	checked, checker := io.Pipe()
	defer checked.Close()
	go func() { checker.CloseWithError(s.copyChecked(checker, archive, e)) }()
	// Without a length, a client can tell a body that was cut short at its very end.
	answer.Body, answer.ContentLength = checked, -1
	answer.Header.Del("Content-Length")
	relay(answer)
	return nil
}

// copyChecked copies an archive as it is, and fails in the end if it lacks a part.
func (s *Service) copyChecked(dst io.Writer, archive io.Reader, source *engine.Engine) error {
	seen := newContents()
	if err := withoutNames(io.Discard, io.TeeReader(archive, dst), seen); err != nil {
		return err
	}
	if err := seen.check(); err != nil {
		s.log.WithError(err).Errorf("Node %s saved an archive that would not load, so the client's copy was cut short", source.Name())
		return err
	}
	_, err := io.Copy(dst, archive)
	return err
}

// expand resolves references, of which a bare repository means all of its tags.
func (k *Keeper) expand(refs []string) ([]*Choice, error) {
	var choices []*Choice
	for _, ref := range refs {
		names := k.service.tagsOfRepository(ref)
		if len(names) == 0 {
			names = []string{ref}
		}
		for _, name := range names {
			choice, err := k.Choose(name)
			if err != nil {
				return nil, err
			}
			choices = append(choices, choice)
		}
	}
	return choices, nil
}

// tagsOfRepository includes the tags whose nodes are away, so that none is left out without a word.
func (s *Service) tagsOfRepository(ref string) []string {
	wanted, whole := wholeRepository(ref)
	if !whole {
		return nil
	}
	names := s.catalog.names()
	for _, record := range s.store.Tags() {
		names = append(names, record.Name)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return Repository(name) != wanted })
	slices.Sort(names)
	return slices.DeleteFunc(tagsAmong(slices.Compact(names)), func(tag string) bool {
		choice := s.chooseTag(tag)
		return choice.refusal == nil && !slices.ContainsFunc(choice.meant, func(image identity) bool { return len(s.mayHold(image)) > 0 })
	})
}
