package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/builds/buildkit"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (s *server) buildRoutes() []route {
	return []route{
		{post, "/grpc", s.onBuilder(s.serveBuildKit)},
		{post, "/session", s.onBuilder(hijack)},
		{post, "/build", s.onBuilder(s.build)},
		{post, "/build/cancel", s.onBuilder(forward)},
		{post, "/build/prune", s.pruneBuildCache},
	}
}

// build serves the legacy builder, and BuildKit as clients reached it before /grpc.
func (s *server) build(w http.ResponseWriter, r *http.Request, builder *engine.Engine, path string) error {
	if strings.HasPrefix(query(r, "buildid"), "upload-request:") { // the context of another request's build
		return forward(w, r, builder, path)
	}
	call := callFor(r, path)
	tags, err := tagsToBuild(call.Query)
	if err != nil {
		return err
	}
	e, err := s.placeBuild(r.Context(), call.Query, builder)
	if err != nil {
		return err
	}
	if err := s.cluster.Images().PrepareBuilder(r.Context(), e); err != nil {
		return err
	}
	return streamProgress(w, func(progress images.Progress) error {
		return s.runBuild(r, e, call, tags, progress)
	})
}

// placeBuild chooses a build's node, and takes out of its parameters what only a
// cluster understands.
func (s *server) placeBuild(ctx context.Context, params url.Values, builder *engine.Engine) (*engine.Engine, error) {
	directives, err := takeDirectives(params)
	if err != nil {
		return nil, err
	}
	if usesBuildKit(params) {
		return builder, s.checkBuilder(builder, directives)
	}
	if ref, shared := strings.CutPrefix(params.Get("networkmode"), "container:"); shared {
		container, err := s.cluster.Container(ref)
		if err != nil {
			return nil, err
		}
		params.Set("networkmode", "container:"+container.ID)
		directives.Constraints = append(directives.Constraints, "node=="+container.Engine.ID)
	}
	network := params.Get("networkmode")
	if len(directives.Expressions()) == 0 && (network == "" || engine.IsPredefinedNetwork(network)) {
		return builder, nil
	}
	e, network, err := s.cluster.Choose(ctx, directives, network, builder)
	params.Set("networkmode", network)
	return e, err
}

func usesBuildKit(params url.Values) bool { return params.Get("version") == "2" }

// takeDirectives removes the directives from among the build arguments. A client
// has split each at its first "=", even if that is part of an operator.
func takeDirectives(params url.Values) (spec.Directives, error) {
	var directives spec.Directives
	var args map[string]*string
	if err := decodeParameter(params, "buildargs", &args); err != nil {
		return directives, err
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		entry := key
		if value := args[key]; value != nil {
			entry += "=" + *value
		}
		if directives.Take(entry) {
			delete(args, key)
		}
	}
	if len(directives.Expressions())+len(directives.Reschedule) > 0 {
		params.Set("buildargs", rawjson.Encode(args))
	}
	return directives, nil
}

// tagsToBuild returns the tags that a build moves if it succeeds.
func tagsToBuild(params url.Values) ([]string, error) {
	var outputs []buildkit.Exporter
	if err := decodeParameter(params, "outputs", &outputs); err != nil {
		return nil, err
	}
	switch {
	case len(outputs) == 0 || !usesBuildKit(params):
		return params["t"], nil
	case !outputs[0].StoresImage(): // an engine takes one output at most
		return nil, nil
	case params.Has("t"):
		return params["t"], nil
	}
	return outputs[0].Tags(), nil
}

// decodeParameter reads a parameter that is JSON, if it is there.
func decodeParameter[T any](params url.Values, key string, into *T) error {
	if text := params.Get(key); text != "" {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			return fault.Invalid("error reading %s: %v", key, err)
		}
	}
	return nil
}
