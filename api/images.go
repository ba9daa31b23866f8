package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// imageHandlers serve /images.
type imageHandlers struct {
	cluster *cluster.Cluster
}

func (h imageHandlers) list(w http.ResponseWriter, r *request, args filters.Args) error {
	if pattern := r.query("filter"); pattern != "" { // Up to API 1.40, this parameter selects an image.
		args.Add("reference", pattern)
	}
	if r.flag("identity") && !r.flag("manifests") && !r.olderThan("1.54") {
		return fault.Invalid("conflicting options: identity requires manifests=1")
	}
	summaries, err := h.cluster.Images.Lister.List(args, r.flag("manifests"))
	return writeJSON(w, http.StatusOK, imageList(summaries, shape.ImageSummary, r.version), err)
}

// describing returns the handler of a route that reads about the image or the network that its path names.
func describing(describe func(ctx context.Context, ref string, call engine.Call) (string, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		document, err := describe(r.Context(), r.name(), r.call(""))
		return writeJSON(w, http.StatusOK, document, err)
	}
}

// create serves pull and import.
func (h imageHandlers) create(w http.ResponseWriter, r *request, builder *view.Engine, path string) error {
	call := r.call(path)
	return streamProgress(w, func(progress images.Progress) error {
		if r.query("fromImage") == "" {
			return h.cluster.Images.Writer.Build(r.Context(), builder, call, []string{targetTag(r)}, progress)
		}
		ref := images.Join(r.query("fromImage"), r.query("tag"))
		call.Body = nil // A pull needs no body, and the call may be made more than once.
		if h.cluster.Classic() {
			return h.cluster.Images.Puller.PullEverywhere(r.Context(), call, ref, progress)
		}
		return h.cluster.Images.Puller.Pull(r.Context(), call, ref, builder, progress)
	})
}

// targetTag returns the tag that an import, a tag or a commit gives to its image.
func targetTag(r *request) string { return images.Join(r.query("repo"), r.query("tag")) }

func (h imageHandlers) load(w http.ResponseWriter, r *request, builder *view.Engine, path string) error {
	return streamProgress(w, func(progress images.Progress) error {
		return h.cluster.Images.Writer.Load(r.Context(), builder, r.call(path), progress)
	})
}

func (h imageHandlers) save(w http.ResponseWriter, r *request) error {
	refs := r.params["names"]
	if name, single := r.vars["name"]; single {
		refs = []string{name}
	}
	if len(refs) == 0 {
		return fault.Invalid("name at least one image to save")
	}
	if err := limit.Check("images", len(refs), limit.SavedImages); err != nil {
		return err
	}
	send := func(answer *http.Response) { relay(w, answer) }
	return h.cluster.Images.Exporter.Save(r.Context(), refs, r.call("/images/get"), send)
}

func (h imageHandlers) push(w http.ResponseWriter, r *request) error {
	call := r.call("")
	call.Body = nil // Clients send an empty object, and the call may be made more than once.
	return streamProgress(w, func(progress images.Progress) error {
		return h.cluster.Images.Exporter.Push(r.Context(), images.Join(r.name(), r.query("tag")), call, progress)
	})
}

func (h imageHandlers) tag(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusCreated, h.cluster.Images.Writer.Tag(r.Context(), r.name(), targetTag(r)))
}

func (h imageHandlers) remove(w http.ResponseWriter, r *request) error {
	if r.params.Has("platforms") {
		return fault.NotImplemented("a cluster removes an image for all its platforms: " +
			"leave out --platform, or give that platform's image ID")
	}
	options := images.RemoveOptions{Force: r.flag("force"), NoPrune: r.flag("noprune")}
	report, err := h.cluster.Images.Remover.Remove(r.Context(), r.name(), options)
	return writeValue(w, http.StatusOK, report, err)
}

func (h imageHandlers) commit(w http.ResponseWriter, r *request) error {
	container, err := h.cluster.Lifecycle.Hold(r.Context(), r.query("container"))
	if err != nil {
		return err
	}
	defer container.Release()
	body, err := readJSON(r)
	if err != nil {
		return err
	}
	call := r.call(r.URL.Path).WithJSON(string(body))
	call.Query.Set("container", container.ID)
	for _, key := range label.Added { // An engine gives the image the container's labels.
		if key != label.Node && container.Labels[key] != "" || key == label.Passport && container.Passport != nil {
			call.Query.Add("changes", "LABEL "+key+`=""`)
		}
	}
	answer, err := h.cluster.Images.Writer.Commit(r.Context(), container.Engine, call, targetTag(r))
	return writeJSON(w, http.StatusCreated, answer, err)
}

// warm puts an image on all the nodes that meet the constraints.
func (h imageHandlers) warm(w http.ResponseWriter, r *request) error {
	engines, err := h.cluster.Placer.Select(spec.Directives{Constraints: r.params["constraint"]})
	if err != nil {
		return err
	}
	return streamProgress(w, func(progress images.Progress) error {
		return h.cluster.Images.Provider.Warm(r.Context(), r.query("image"), engines, progress)
	})
}

// imageList encodes images that have the newest shape of their kind, for a client of any version.
func imageList(summaries []string, kind shape.Kind, version string) string {
	convert := kind.Converter(engine.KnownAPI.Max, version)
	for i, summary := range summaries {
		summaries[i] = convert(summary)
	}
	return rawjson.Array(summaries)
}
