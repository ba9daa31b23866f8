package api

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/buildkit"
	"github.com/shoal-cluster/shoal/internal/dockerfile"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/images"
)

// buildWithout runs a POST /build, and fails it if it names an image that its node lacks.
func buildWithout(lacking images.Lacking, r *http.Request, call engine.Call, progress images.Progress, run func(engine.Call, images.Progress) error) error {
	switch {
	case len(lacking) == 0 || flag(r, "pull"): // With pull, one engine asks the registry too.
		return run(call, progress)
	case usesBuildKit(call.Query) && flag(r, "q"):
		return cannotTell(lacking, errors.New("it is quiet"))
	case usesBuildKit(call.Query):
		return run(call, screenProgress(lacking, progress))
	case call.Body == nil || query(r, "remote") != "":
		return cannotTell(lacking, errors.New("its context is remote"))
	}

	// What is read of the context in search of the Dockerfile is kept for the engine.
	kept, err := os.CreateTemp("", "shoal-context-")
	if err != nil {
		return cannotTell(lacking, err)
	}
	defer kept.Close()
	_ = os.Remove(kept.Name()) // at once, so that a crash leaves nothing behind
	if err := checkDockerfile(lacking, call, io.TeeReader(call.Body, kept)); err != nil {
		return err
	}
	if _, err := kept.Seek(0, io.SeekStart); err != nil {
		return err
	}
	call.Body = io.MultiReader(kept, call.Body)
	return run(call, progress)
}

func checkDockerfile(lacking images.Lacking, call engine.Call, context io.Reader) error {
	var args map[string]*string
	if err := decodeParameter(call.Query, "buildargs", &args); err != nil {
		return err
	}
	text, err := dockerfile.Find(context, cmp.Or(call.Query.Get("dockerfile"), "Dockerfile"))
	if err != nil {
		return cannotTell(lacking, err)
	}
	refs, err := dockerfile.Images(text, args)
	if err != nil {
		return cannotTell(lacking, err)
	}
	return lacking.Check(refs...)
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
