package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"math"
	"os"
	"strings"

	"github.com/distribution/reference"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/builds"
	"github.com/shoal-cluster/shoal/internal/resource/builds/buildkit"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// runBuild makes a POST /build on e, so that its FROM means what it does in the cluster.
func (h buildHandlers) runBuild(r *request, e *engine.Engine, call engine.Call, tags []string, progress images.Progress) error {
	build := func(progress images.Progress) error {
		return h.images.Make(r.Context(), e, call, tags, progress)
	}
	if r.flag("pull") { // One engine would ask the registry too.
		return build(progress)
	}
	lacking := h.images.LackingOn(e)
	if !usesBuildKit(call.Query) {
		refs, release := imagesOfLegacyBuild(&call)
		defer release()
		if err := lacking.Check(refs...); err != nil {
			return err
		}
		h.bringPulled(r.Context(), e, refs)
	}
	if len(lacking) == 0 {
		return build(progress)
	}

	// Not every Dockerfile can be read beforehand, but progress tells of each image that is fetched.
	screened := func(progress images.Progress) error {
		return build(func(message string) error {
			if err := lacking.Check(imagesFetched(message, lacking)...); err != nil {
				return err
			}
			return progress(message)
		})
	}
	if r.flag("q") {
		call.Query.Del("q")
		return quietly(screened, progress)
	}
	return screened(progress)
}

// bringPulled gives a builder the cluster's images among refs, and reports whether it got any.
// Left to pull one, it would get whatever the registry has under that tag by now. It is still
// left to if the image cannot be copied, as a container's node is.
func (h buildHandlers) bringPulled(ctx context.Context, builder *engine.Engine, refs []string) (brought bool) {
	for _, ref := range refs {
		choice, err := h.images.Choose(ref)
		if err != nil || strings.Contains(ref, "@") || choice.HeldBy(builder) || !choice.RunsOn(builder) {
			continue
		}
		if _, err := choice.Provide(ctx, builder); err != nil && ctx.Err() == nil {
			h.log.WithError(err).Warnf("A build on %s will pull image %s, which could not be copied there", builder.Name(), ref)
		}
		brought = brought || choice.HeldBy(builder)
	}
	return brought
}

// imagesFetched returns the images that a message of a build says are being looked up or pulled.
// A pull does not name its registry, so that is guessed from the lacking images.
func imagesFetched(message string, lacking images.Lacking) (refs []string) {
	id := gjson.Get(message, "id").Str
	if id == "moby.buildkit.trace" {
		report, _ := base64.StdEncoding.DecodeString(gjson.Get(message, "aux").Str) // what cannot be read names nothing
		return buildkit.ImagesInProgress(report)
	}
	if repository, isPull := strings.CutPrefix(gjson.Get(message, "status").Str, "Pulling from "); isPull {
		for tag := range lacking {
			if named, err := reference.ParseNormalizedNamed(tag); err == nil && named.String() == reference.Domain(named)+"/"+repository+":"+id {
				refs = append(refs, tag)
			}
		}
	}
	return refs
}

// maxQuietOutput is how much of the end of its output a quiet build shows when it fails.
const maxQuietOutput = 4 << 20

// quietly answers as an engine does for a quiet build: with the image's ID if it succeeds,
// and else with its output.
func quietly(build func(images.Progress) error, progress images.Progress) error {
	var output []string
	var size int
	var imageID string
	err := build(func(message string) error {
		imageID = cmp.Or(gjson.Get(message, "aux.ID").Str, imageID)
		output, size = append(output, message), size+len(message)
		for size > maxQuietOutput {
			output, size = output[1:], size-len(output[0])
		}
		return nil
	})
	if err == nil {
		return progress(rawjson.Strings(map[string]string{"stream": imageID + "\n"}))
	}
	for _, message := range output {
		_ = progress(message) // a client that has gone cannot be told
	}
	return err
}

// maxKeptContext bounds the disk space that one build takes on the manager.
const maxKeptContext = 1 << 30

// imagesOfLegacyBuild reads a build's context up to its Dockerfile, and puts back what it has
// read until release. It returns no images if it does not get that far.
func imagesOfLegacyBuild(call *engine.Call) (refs []string, release func()) {
	var args map[string]*string
	if call.Body == nil || decodeParameter(call.Query, "buildargs", &args) != nil {
		return nil, func() {}
	}
	_ = os.MkdirAll(os.TempDir(), 0o700) // Shoal's image has none. A failure shows in the next call.
	file, err := os.CreateTemp("", "shoal-context-")
	if err != nil {
		return nil, func() {}
	}
	_ = os.Remove(file.Name()) // at once, so that a crash leaves nothing behind

	kept := &spool{file: file}
	text := builds.FindDockerfile(io.TeeReader(io.LimitReader(call.Body, maxKeptContext), kept), cmp.Or(call.Query.Get("dockerfile"), "Dockerfile"))
	call.Body = io.MultiReader(io.NewSectionReader(file, 0, math.MaxInt64), &kept.unwritten, call.Body)
	return builds.BaseImages(text, args), func() { _ = file.Close() }
}

// A spool loses nothing when its disk fills up: it fails, and keeps the rest in memory.
type spool struct {
	file      io.Writer
	unwritten bytes.Buffer
	err       error
}

func (s *spool) Write(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.file.Write(p)
	}
	s.unwritten.Write(p[n:])
	return len(p), s.err
}
