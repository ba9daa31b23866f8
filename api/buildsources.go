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
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// runBuild sends a POST /build to e. It makes sure that each FROM gets the image that its tag means
// in the cluster, and not whatever a registry has under that name.
func (h buildHandlers) runBuild(
	r *request, e *view.Engine, call engine.Call, tags []string, progress images.Progress,
) error {
	build := func(progress images.Progress) error {
		return h.cluster.Images.Writer.Build(r.Context(), e, call, tags, progress)
	}
	if r.flag("pull") { // A single engine would ask the registry too.
		return build(progress)
	}
	lacking := h.cluster.Images.BaseImages.LackingOn(e)
	if !usesBuildKit(call.Query) {
		refs, release := imagesOfLegacyBuild(&call)
		defer release()
		if err := lacking.Check(refs...); err != nil {
			return err
		}
		h.copyImagesTo(r.Context(), e, refs)
	}
	if len(lacking) == 0 {
		return build(progress)
	}

	// Not every Dockerfile can be read beforehand, but the progress messages name each image that is fetched.
	checked := func(progress images.Progress) error {
		return build(func(message string) error {
			if err := lacking.Check(imagesFetched(message, lacking)...); err != nil {
				return err
			}
			return progress(message)
		})
	}
	if r.flag("q") {
		call.Query.Del("q")
		if r.olderThan(imageIDSince) {
			call.Version = imageIDSince
		}
		return quietly(checked, progress)
	}
	return checked(progress)
}

// copyImagesTo copies to a builder those of refs that the cluster has, and reports whether it copied
// any. If the builder pulled such an image, it would get whatever the registry has under that tag by
// now. It does pull if the copy fails, just as the node of a new container does.
func (h buildHandlers) copyImagesTo(ctx context.Context, builder *view.Engine, refs []string) (copied bool) {
	for _, ref := range refs {
		choice, err := h.cluster.Images.Provider.Choose(ref)
		if err != nil || strings.Contains(ref, "@") || choice.HeldBy(builder) || !choice.RunsOn(builder) {
			continue
		}
		if _, err := choice.Provide(ctx, builder); err != nil && ctx.Err() == nil {
			h.log.WithError(err).Warnf("A build on %s will pull image %s, which could not be copied there", builder.Name(), ref)
		}
		copied = copied || choice.HeldBy(builder)
	}
	return copied
}

// imagesFetched returns the images that a message of a build says are being looked up or pulled.
// A pull does not name its registry, so the registry is guessed from the images that the builder lacks.
func imagesFetched(message string, lacking images.Lacking) (refs []string) {
	id := gjson.Get(message, "id").Str
	if id == "moby.buildkit.trace" {
		report, _ := base64.StdEncoding.DecodeString(gjson.Get(message, "aux").Str) // An unreadable report names no image.
		return buildkit.ImagesInProgress(report)
	}
	if repository, isPull := strings.CutPrefix(gjson.Get(message, "status").Str, "Pulling from "); isPull {
		for tag := range lacking {
			named, err := reference.ParseNormalizedNamed(tag)
			if err == nil && named.String() == reference.Domain(named)+"/"+repository+":"+id {
				refs = append(refs, tag)
			}
		}
	}
	return refs
}

// imageIDSince is the API version from which a build's progress has the ID of its image.
const imageIDSince = "1.30"

// maxQuietOutput is how much of the end of its output a quiet build shows when it fails.
const maxQuietOutput = 4 << 20

// quietly answers as an engine does for a quiet build: with the image's ID if it succeeds,
// and otherwise with its output.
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
		_ = progress(message) // A client that has gone cannot be told.
	}
	return err
}

// maxKeptContext bounds the disk space that one build takes on the manager.
const maxKeptContext = 1 << 30

// imagesOfLegacyBuild returns the images that a build starts from, or none if it cannot find the
// Dockerfile. It reads the build's context as far as that file, and keeps what it has read in a
// temporary file so that call.Body is still whole. Calling release frees that file.
func imagesOfLegacyBuild(call *engine.Call) (refs []string, release func()) {
	var args map[string]*string
	if call.Body == nil || decodeParameter(call.Query, "buildargs", &args) != nil {
		return nil, func() {}
	}
	_ = os.MkdirAll(os.TempDir(), 0o700) // Shoal's own image has no /tmp. If this fails, so does CreateTemp.
	file, err := os.CreateTemp("", "shoal-context-")
	if err != nil {
		return nil, func() {}
	}
	_ = os.Remove(file.Name()) // Removing it now means that a crash leaves nothing behind.

	kept := &spool{file: file}
	archive := io.TeeReader(io.LimitReader(call.Body, maxKeptContext), kept)
	text := builds.FindDockerfile(archive, cmp.Or(call.Query.Get("dockerfile"), "Dockerfile"))
	call.Body = io.MultiReader(io.NewSectionReader(file, 0, math.MaxInt64), &kept.unwritten, call.Body)
	return builds.BaseImages(text, args), func() { _ = file.Close() }
}

// A spool writes to a file. If the disk fills up, it returns the error but keeps the unwritten
// bytes in memory, so that nothing of the upload is lost.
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
