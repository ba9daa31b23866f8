package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/builds/buildkit"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// buildHandlers serve builds. Each client has a node of its own for them, its builder, so that
// its build cache and its BuildKit sessions are all in one place.
type buildHandlers struct {
	cluster *cluster.Cluster
	log     logrus.FieldLogger
}

// withBuilder finds the caller's builder, and passes it to handle.
func (h buildHandlers) withBuilder(handle engineHandler) handler {
	return func(w http.ResponseWriter, r *request) error {
		builder, err := h.builderOf(r)
		if err != nil {
			return err
		}
		return handle(w, r, builder, r.URL.Path)
	}
}

// builderOf gives a container its own node, since a build can ask for its host's network.
func (h buildHandlers) builderOf(r *request) (*view.Engine, error) {
	if caller := r.caller.Container; caller != nil {
		return homeOf(h.cluster, caller)
	}
	return h.cluster.Builders.For(r.Context(), r.caller.Name)
}

// build serves the legacy builder, and BuildKit for clients that are too old to use /grpc.
func (h buildHandlers) build(w http.ResponseWriter, r *request, builder *view.Engine, path string) error {
	if strings.HasPrefix(r.query("buildid"), "upload-request:") { // This uploads another request's build context.
		return proxy(w, r, builder, path)
	}
	call := r.call(path)
	tags, err := tagsToBuild(call.Query)
	if err != nil {
		return err
	}
	e, err := h.place(r.Context(), call.Query, builder)
	if err != nil {
		return err
	}
	if within := reach.Of(r.caller); !within.IsHome(e) && usesHost(call.Query) {
		return within.Refuse("cannot give a build access to the host of node %s", e.Name())
	}
	if err := h.cluster.Images.BaseImages.Prepare(r.Context(), e); err != nil {
		return err
	}
	return streamProgress(w, func(progress images.Progress) error {
		return h.runBuild(r, e, call, tags, progress)
	})
}

// place chooses a build's node, and removes from its parameters those that only a cluster understands.
func (h buildHandlers) place(ctx context.Context, params url.Values, builder *view.Engine) (*view.Engine, error) {
	directives, err := takeDirectives(params)
	if err != nil {
		return nil, err
	}
	if usesBuildKit(params) {
		return builder, h.checkBuilder(builder, directives)
	}
	if ref, shared := strings.CutPrefix(params.Get("networkmode"), "container:"); shared {
		other, err := h.cluster.Containers.Reachable(ref)
		if err != nil {
			return nil, err
		}
		params.Set("networkmode", "container:"+other.ID)
		directives.Constraints = append(directives.Constraints, "node=="+other.Engine.ID)
	}
	network := params.Get("networkmode")
	if len(directives.Expressions()) == 0 && (network == "" || engine.IsPredefinedNetwork(network)) {
		return builder, nil
	}
	e, network, err := h.cluster.Placer.ChooseBuilder(ctx, directives, network, builder)
	params.Set("networkmode", network)
	return e, err
}

// usesHost reports whether the steps of a legacy build may get a hold on their host.
func usesHost(params url.Values) bool {
	mode := container.NetworkMode(params.Get("networkmode"))
	return mode.IsHost() || mode.IsContainer() || params.Get("cgroupparent") != "" || params.Get("securityopt") != ""
}

func usesBuildKit(params url.Values) bool { return params.Get("version") == "2" }

// takeDirectives removes the scheduling directives, such as constraint:node==a, from the build
// arguments. The client has split each at its first "=", even if that is part of an operator.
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

// tagsToBuild returns the tags that will point to the new image if the build succeeds.
func tagsToBuild(params url.Values) ([]string, error) {
	var outputs []buildkit.Exporter
	if err := decodeParameter(params, "outputs", &outputs); err != nil {
		return nil, err
	}
	switch {
	case len(outputs) == 0 || !usesBuildKit(params):
		return params["t"], nil
	case !outputs[0].StoresImage(): // An engine accepts one output at most.
		return nil, nil
	case params.Has("t"):
		return params["t"], nil
	}
	return outputs[0].Tags(), nil
}

// decodeParameter decodes a parameter whose value is JSON. It does nothing if the parameter is absent.
func decodeParameter[T any](params url.Values, key string, into *T) error {
	if text := params.Get(key); text != "" {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			return fault.Invalid("error reading %s: %v", key, err)
		}
	}
	return nil
}

// spaceLimitsVersion is the API version that renamed keep-storage to reserved-space and added two more limits.
const spaceLimitsVersion = "1.48"

func pruneCacheOn(r *request, e *view.Engine, args filters.Args) (prune.Report, error) {
	params := r.URL.Query()
	// An older engine would ignore the newer limits, and delete what was to be kept.
	if !e.Status().API.Has(spaceLimitsVersion) {
		if r.flag("max-used-space") || r.flag("min-free-space") {
			return prune.Report{}, fault.NotImplemented(
				"node %s was not pruned: its engine has no limit but reserved-space", e.Name())
		}
		if r.flag("reserved-space") {
			params.Set("keep-storage", params.Get("reserved-space"))
		}
	}
	return prune.OnWith(r.Context(), e, r.URL.Path, "CachesDeleted", args, params)
}
