package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/buildkit"
	"github.com/shoal-cluster/shoal/internal/dockerfile"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/images"
)

// runBuild makes a POST /build on e, so that its FROM means what it does in the cluster.
func (s *server) runBuild(r *http.Request, e *engine.Engine, call engine.Call, tags []string, progress images.Progress) error {
	switch lacking := s.cluster.Images().LackingOn(e); {
	case flag(r, "pull"): // One engine would ask the registry too.
	case usesBuildKit(call.Query):
		if len(lacking) > 0 && flag(r, "q") {
			return cannotTell(lacking, errors.New("it is quiet"))
		}
		progress = screenProgress(lacking, progress)
	default:
		refs, release, err := imagesOfLegacyBuild(&call)
		defer release()
		if errors.Is(err, errContextLost) {
			return err
		}
		if err != nil && len(lacking) > 0 {
			return cannotTell(lacking, err)
		}
		if err := lacking.Check(refs...); err != nil {
			return err
		}
		s.bringPulled(r.Context(), e, refs)
	}
	return s.cluster.Images().Make(r.Context(), e, call, tags, progress)
}

// bringPulled gives a builder the cluster's images among refs, and reports whether it got any.
// Left to pull one, it would get whatever the registry has under that tag by now. It is still
// left to if the image cannot be copied, as a container's node is.
func (s *server) bringPulled(ctx context.Context, builder *engine.Engine, refs []string) (brought bool) {
	for _, ref := range refs {
		choice, err := s.cluster.Images().Choose(ref)
		if err != nil || strings.Contains(ref, "@") || choice.HeldBy(builder) || !choice.RunsOn(builder) {
			continue
		}
		if _, err := choice.Provide(ctx, builder); err != nil && ctx.Err() == nil {
			s.Log.WithError(err).Warnf("A build on %s will pull image %s, which could not be copied there", builder.Name(), ref)
		}
		brought = brought || choice.HeldBy(builder)
	}
	return brought
}

// maxKeptContext bounds the disk space that one build takes on the manager.
const maxKeptContext = 1 << 30

var errContextLost = errors.New("the build context could not be kept in the manager's temporary folder")

// imagesOfLegacyBuild reads a build's context up to its Dockerfile, and puts back what it has
// read until release. The build can still be made after any error but errContextLost.
func imagesOfLegacyBuild(call *engine.Call) (refs []string, release func(), err error) {
	release = func() {}
	if call.Body == nil || call.Query.Get("remote") != "" {
		return nil, release, errors.New("its context is remote")
	}
	_ = os.MkdirAll(os.TempDir(), 0o700) // Shoal's image has none. A failure shows in the next call.
	file, err := os.CreateTemp("", "shoal-context-")
	if err != nil {
		return nil, release, err
	}
	release = func() { _ = file.Close() }
	_ = os.Remove(file.Name()) // at once, so that a crash leaves nothing behind

	kept := bufio.NewWriter(file)
	beginning := &io.LimitedReader{R: call.Body, N: maxKeptContext}
	text, err := dockerfile.Find(io.TeeReader(beginning, kept), cmp.Or(call.Query.Get("dockerfile"), "Dockerfile"))
	if err != nil && beginning.N == 0 {
		err = errors.New("its Dockerfile is not in the first GiB of its context")
	}
	if err := kept.Flush(); err != nil { // which is also that of any earlier write
		return nil, release, fmt.Errorf("%w: %w", errContextLost, err)
	}
	call.Body = io.MultiReader(io.NewSectionReader(file, 0, math.MaxInt64), call.Body)

	var args map[string]*string
	if err = cmp.Or(err, decodeParameter(call.Query, "buildargs", &args)); err == nil {
		refs, err = dockerfile.Images(text, args)
	}
	return refs, release, err
}

// screenProgress ends a build when BuildKit begins to look up a lacking image. Its Dockerfile
// cannot be read, since it travels in the client's session.
func screenProgress(lacking images.Lacking, progress images.Progress) images.Progress {
	return func(message string) error {
		if gjson.Get(message, "id").Str == "moby.buildkit.trace" {
			report, _ := base64.StdEncoding.DecodeString(gjson.Get(message, "aux").Str) // what cannot be read names nothing
			if err := lacking.Check(buildkit.ImagesInProgress(report)...); err != nil {
				return err
			}
		}
		return progress(message)
	}
}

func cannotTell(lacking images.Lacking, cause error) error {
	tag := slices.Min(slices.Collect(maps.Keys(lacking)))
	return fault.Unavailable("%v. Shoal cannot see whether this build names that image, because %v: docker buildx build has no such limit", lacking[tag], cause)
}
