package api

import (
	"net/http"

	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// imageHandlers serve /images.
type imageHandlers struct {
	cluster *cluster.Cluster
	images  *images.Service
}

func (h imageHandlers) list(w http.ResponseWriter, r *request) error {
	args, err := r.filters()
	if err != nil {
		return err
	}
	if pattern := r.query("filter"); pattern != "" { // API 1.40 selects an image with this parameter.
		args.Add("reference", pattern)
	}
	summaries, err := h.images.Lister.List(args)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, imageList(summaries, r.version))
}

func (h imageHandlers) inspect(w http.ResponseWriter, r *request) error {
	document, err := h.images.Lister.Inspect(r.Context(), r.name(), r.call(""))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

func (h imageHandlers) history(w http.ResponseWriter, r *request) error {
	document, err := h.images.Lister.History(r.Context(), r.name(), r.call(""))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

// create serves pull and import.
func (h imageHandlers) create(w http.ResponseWriter, r *request, builder *view.Engine, path string) error {
	call := r.call(path)
	return streamProgress(w, func(progress images.Progress) error {
		if r.query("fromImage") == "" {
			return h.images.Writer.Build(r.Context(), builder, call, []string{targetTag(r)}, progress)
		}
		ref := images.Join(r.query("fromImage"), r.query("tag"))
		call.Body = nil // A pull needs no body, and the call may be made more than once.
		if h.cluster.Classic() {
			return h.images.Puller.PullEverywhere(r.Context(), call, ref, progress)
		}
		return h.images.Puller.Pull(r.Context(), call, ref, builder, progress)
	})
}

// targetTag returns the tag that an import, a tag or a commit gives to its image.
func targetTag(r *request) string { return images.Join(r.query("repo"), r.query("tag")) }

func (h imageHandlers) load(w http.ResponseWriter, r *request, builder *view.Engine, path string) error {
	return streamProgress(w, func(progress images.Progress) error {
		return h.images.Writer.Load(r.Context(), builder, r.call(path), progress)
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
	return h.images.Exporter.Save(r.Context(), refs, r.call("/images/get"), send)
}

func (h imageHandlers) push(w http.ResponseWriter, r *request) error {
	call := r.call("")
	call.Body = nil // Clients send an empty object, and the call may be made more than once.
	return streamProgress(w, func(progress images.Progress) error {
		return h.images.Exporter.Push(r.Context(), images.Join(r.name(), r.query("tag")), call, progress)
	})
}

func (h imageHandlers) tag(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusCreated, h.images.Writer.Tag(r.Context(), r.name(), targetTag(r)))
}

func (h imageHandlers) remove(w http.ResponseWriter, r *request) error {
	if r.params.Has("platforms") {
		return fault.NotImplemented("a cluster removes an image for all its platforms: " +
			"leave out --platform, or give that platform's image ID")
	}
	options := images.RemoveOptions{Force: r.flag("force"), NoPrune: r.flag("noprune")}
	report, err := h.images.Remover.Remove(r.Context(), r.name(), options)
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, report)
}

func (h imageHandlers) commit(w http.ResponseWriter, r *request) error {
	container, err := h.cluster.Containers.Reachable(r.query("container"))
	if err != nil {
		return err
	}
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	call := r.call(r.URL.Path).WithJSON(string(body))
	call.Query.Set("container", container.ID)
	answer, err := h.images.Writer.Commit(r.Context(), container.Engine, call, targetTag(r))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, answer)
}

// warm puts an image on all the nodes that meet the constraints.
func (h imageHandlers) warm(w http.ResponseWriter, r *request) error {
	engines, err := h.cluster.Placer.Select(spec.Directives{Constraints: r.params["constraint"]})
	if err != nil {
		return err
	}
	return streamProgress(w, func(progress images.Progress) error {
		return h.images.Provider.Warm(r.Context(), r.query("image"), engines, progress)
	})
}

// imageList encodes a list of images, and adds the fields that an engine still gives to clients of an
// old API version. Without them, Docker 20.10 would show no nameless images, and no sizes in `system df -v`.
func imageList(summaries []string, version string) string {
	if !versions.LessThan(version, "1.44") {
		return rawjson.Array(summaries)
	}
	older := make([]string, len(summaries))
	for i, summary := range summaries {
		entry := rawjson.From(gjson.Parse(summary))
		entry.Set("VirtualSize", rawjson.Encode(entry.Get("Size").Int()))
		nameless := entry.Get("RepoTags").Raw == "[]" && entry.Get("RepoDigests").Raw == "[]"
		if nameless && versions.LessThan(version, "1.43") {
			entry.Set("RepoTags", `["<none>:<none>"]`)
			entry.Set("RepoDigests", `["<none>@<none>"]`)
		}
		older[i] = entry.String()
	}
	return rawjson.Array(older)
}
