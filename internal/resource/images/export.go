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
	"github.com/shoal-cluster/shoal/internal/resource/images/archive"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// pushedDigest finds the digest in the last line of a push.
var pushedDigest = regexp.MustCompile(`^\S+: digest: (sha256:[0-9a-f]{64}) `)

// Exporter pushes and saves images. It first gathers them on one node, which then does the work.
type Exporter struct {
	common
	provider *Provider
	writer   *Writer
}

// export is an image on its way to a registry or into an archive.
type export struct {
	catalog.Ref
	// parts has the platforms to export, which all have the same original.
	parts []catalog.Identity
	// exact is set if only the original will do. A copy of an OCI index runs the same, but may lack the other
	// platforms, the annotations and the attestations.
	exact bool
}

// Push pushes a tag, or each tag of a repository. Call is the client's.
func (x *Exporter) Push(ctx context.Context, ref string, call engine.Call, progress Progress) error {
	keeper := x.provider.NewKeeper()
	defer keeper.Release()
	meanings, err := x.resolveAll(keeper, ref)
	if err != nil {
		return err
	}
	for _, m := range meanings {
		if !m.IsTag {
			return fault.Invalid("cannot push a digest reference")
		}
		if err := x.push(ctx, m, call, progress); err != nil {
			return err
		}
	}
	return nil
}

func (x *Exporter) push(ctx context.Context, m *catalog.Meaning, call engine.Call, progress Progress) error {
	repository, version := SplitTag(m.Name)
	if len(m.Images) == 0 && m.Refusal == nil {
		return fault.NotFound("An image does not exist locally with the tag: %s", repository)
	}
	image, err := x.exportOf(m, call.Query.Get("platform"))
	if err != nil {
		return err
	}
	copies, err := x.gather(ctx, []export{image}, false)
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
	err = cmp.Or(held.Engine.Mirror.RefreshImages(ctx), x.catalog.Records.MarkPushed(ctx, m.Name, image.parts[0]))
	if err != nil {
		return fmt.Errorf("%s was pushed, but the cluster could not note that: %w", m.Name, err)
	}
	if digest != "" {
		x.writer.recordDigest(ctx, digest, catalog.AllHeldBy(held.Engine, held.ID))
	}
	return nil
}

// Save has one node write images into an archive, and passes its answer to relay. Call is the client's. If the
// archive turns out to be incomplete, the answer's body ends with an error.
func (x *Exporter) Save(ctx context.Context, refs []string, call engine.Call, relay func(*http.Response)) error {
	keeper := x.provider.NewKeeper()
	defer keeper.Release()
	meanings, err := x.resolveAll(keeper, refs...)
	if err != nil {
		return err
	}
	exports := make([]export, len(meanings))
	for i, m := range meanings {
		if exports[i], err = x.exportOf(m, call.Query.Get("platform")); err != nil {
			return err
		}
	}
	copies, err := x.gather(ctx, exports, true)
	if err != nil {
		return err
	}
	names := make([]string, len(copies))
	for i, held := range copies {
		if names[i] = held.ID; exports[i].IsTag {
			names[i] = exports[i].Name
			// The tag may have moved while the later images were being copied.
			if own := catalog.HeldBy(held.Engine, names[i]); own == nil || own.ID != held.ID {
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
	saved := answer.Body
	defer saved.Close()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(x.copyChecked(writer, saved, e)) }()
	// The length is dropped so that the client notices an error even if that comes after the last byte.
	answer.Body, answer.ContentLength = reader, -1
	answer.Header.Del("Content-Length")
	relay(answer)
	return nil
}

// copyChecked copies an archive unchanged, and fails at its end if it lacks a file.
func (x *Exporter) copyChecked(dst io.Writer, saved io.Reader, source *view.Engine) error {
	seen := archive.NewContents("")
	if err := archive.CopyWithoutNames(io.Discard, io.TeeReader(saved, dst), seen); err != nil {
		return err
	}
	if err := seen.CheckComplete(); err != nil {
		x.log.WithError(err).Errorf("Node %s saved an archive that would not load, so the client's copy was cut short",
			source.Name())
		return err
	}
	_, err := io.Copy(dst, saved)
	return err
}

// resolveAll resolves references through keeper. A bare repository stands for all of its tags.
func (x *Exporter) resolveAll(keeper *Keeper, refs ...string) (meanings []*catalog.Meaning, err error) {
	for _, ref := range refs {
		names := x.tagsOfRepository(ref)
		if len(names) == 0 {
			names = []string{ref}
		}
		for _, name := range names {
			choice, err := keeper.Choose(name)
			if err != nil {
				return nil, err
			}
			meanings = append(meanings, choice.Meaning)
		}
	}
	return meanings, nil
}

// tagsOfRepository returns the tags in ref, if that is a bare repository. It includes tags whose nodes are away, so
// that the request fails and does not leave them out silently.
func (x *Exporter) tagsOfRepository(ref string) (tags []string) {
	repository, whole := wholeRepository(ref)
	if !whole {
		return nil
	}
	mayExist := func(image catalog.Identity) bool { return len(x.catalog.MayHold(image)) > 0 }
	for _, tag := range x.catalog.Tags() {
		if Repository(tag) == repository {
			if m := x.catalog.ResolveTag(tag); m.Refusal != nil || slices.ContainsFunc(m.Images, mayExist) {
				tags = append(tags, tag)
			}
		}
	}
	return tags
}

// exportOf decides what to push or save for a reference. The platform is in JSON, or empty for all platforms.
func (x *Exporter) exportOf(m *catalog.Meaning, platformJSON string) (export, error) {
	if m.Prefer(platformJSON); len(m.Available) == 0 {
		return export{}, m.Missing()
	}
	best := m.Available[0]
	result := export{Ref: m.Ref, parts: []catalog.Identity{best.Identity}}
	for _, image := range m.Images {
		if platformJSON == "" && image.Original == best.Original && image.Platform != best.Platform {
			result.parts = append(result.parts, image)
		}
	}
	if !m.Recorded && len(result.parts) == 1 && best.Held.ID != best.Original {
		return result, nil // without a record, one node's copy is as good as another's
	}
	// A partial original cannot be saved. It was pulled, so its registry has whatever a copy of it lacks.
	originals := x.catalog.Index.Samples(best.Original)
	result.exact = len(result.parts) > 1 ||
		slices.ContainsFunc(originals, func(held *view.Image) bool { return held.Containerd && !held.Partial }) ||
		len(originals) == 0 && best.Held.Containerd && !slices.Contains(best.Copies, best.Held.ID)
	if !result.exact {
		return result, nil
	}
	for _, part := range result.parts {
		isCopy := func(held *view.Image) bool { return held.ID != part.Original }
		nodes := catalog.NodesOf(slices.DeleteFunc(x.catalog.Index.CopiesOf(part), isCopy))
		if len(nodes) == 0 {
			return export{}, fault.Conflict("no node has %s as it was written, only a copy that runs the same: "+
				"build, load or pull it again, or accept the copy with `docker tag %[1]s %[1]s`", m.Name)
		}
		if !slices.ContainsFunc(nodes, func(e *view.Engine) bool { return e.Healthy() }) {
			return export{}, fault.Unavailable("no healthy node has all of %s: wait for %s, or build, load or pull it again",
				m.Name, view.Names(nodes))
		}
	}
	return result, nil
}

// gather brings images together on one node under their tags, and returns that node's copy of each. If toSave is
// set, the copies must not be partial.
func (x *Exporter) gather(ctx context.Context, exports []export, toSave bool) ([]*view.Image, error) {
	e := x.bestNode(exports, toSave)
	if e == nil && len(exports) > 1 {
		return nil, fault.Invalid("no one node can hold and save all of these images: save them apart")
	} else if e == nil {
		return nil, errPartial(exports[0].Name)
	}
	copies := make([]*view.Image, len(exports))
	for i, image := range exports {
		for _, part := range image.parts {
			held, err := x.provider.bring(ctx, image.Name, part, e, image.exact)
			if err != nil {
				return nil, err
			} else if toSave && held.Partial {
				return nil, errPartial(image.Name)
			}
			copies[i] = held
		}
		if image.IsTag {
			if tagged, err := x.tagger.correct(ctx, copies[i], image.Name, always); !tagged {
				return nil, cmp.Or(err, errTagBusy(image.Name))
			}
		}
	}
	return copies, nil
}

func errPartial(name string) error {
	return fault.Conflict("no node can save %s into an archive that would load: the containerd image store did not "+
		"download a layer that it had from a loaded image. Remove both images, and pull this one first", name)
}

// bestNode returns the node that lacks the fewest of the images and can hold all of them, or nil. Among equals it
// prefers a node that has the originals, and then one that has their tags.
func (x *Exporter) bestNode(exports []export, toSave bool) (best *view.Engine) {
	const unfit = -math.MaxInt32
	bestScore := -1
	for _, e := range x.engines.Healthy() {
		score := 0
		for _, image := range exports {
			for _, part := range image.parts {
				switch held := x.catalog.Index.CopyOn(e, part); {
				case held != nil && held.Partial && toSave,
					image.exact && !e.Status().ContainerdStore,
					held == nil && !image.exact && !runs(e, part.Platform):
					score += unfit
				case held != nil && (held.ID == part.Original || !image.exact):
					score += 4*len(exports) + catalog.Rank(held.ID == part.Original, catalog.HasName(held, image.Name))
				}
			}
		}
		if score > bestScore {
			best, bestScore = e, score
		}
	}
	return best
}
