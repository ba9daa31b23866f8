package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// builder returns the client's own node, where its builds and loads go.
func (s *server) builder(r *http.Request) (*engine.Engine, error) {
	return s.cluster.Builders().For(r.Context(), client(r))
}

// onBuilder passes a request to the client's own node.
func (s *server) onBuilder(pass engineHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		e, err := s.builder(r)
		if err != nil {
			return err
		}
		return pass(w, r, e, r.URL.Path)
	}
}

func (s *server) listImages(w http.ResponseWriter, r *http.Request) error {
	args, err := filtersOf(r)
	if err != nil {
		return err
	}
	if pattern := query(r, "filter"); pattern != "" { // how API 1.40 names an image
		args.Add("reference", pattern)
	}
	summaries, err := s.cluster.Images().List(args)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, imageList(summaries, apiVersion(r)))
}

func (s *server) inspectImage(w http.ResponseWriter, r *http.Request) error {
	document, err := s.cluster.Images().Inspect(r.Context(), mux.Vars(r)["name"], callFor(r, ""))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

func (s *server) imageHistory(w http.ResponseWriter, r *http.Request) error {
	document, err := s.cluster.Images().History(r.Context(), mux.Vars(r)["name"], callFor(r, ""))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

// createImage serves pull and import.
func (s *server) createImage(w http.ResponseWriter, r *http.Request) error {
	builder, err := s.builder(r)
	if err != nil {
		return err
	}
	service, call := s.cluster.Images(), callFor(r, r.URL.Path)
	return streamProgress(w, func(progress images.Progress) error {
		if query(r, "fromImage") == "" {
			return service.Make(r.Context(), builder, call, []string{images.Join(query(r, "repo"), query(r, "tag"))}, progress)
		}
		ref := images.Join(query(r, "fromImage"), query(r, "tag"))
		call.Body = nil // a pull has none that matters, and may be sent more than once
		if s.cluster.Classic() {
			return service.PullEverywhere(r.Context(), call, ref, progress)
		}
		return service.Pull(r.Context(), call, ref, builder, progress)
	})
}

func (s *server) loadImages(w http.ResponseWriter, r *http.Request) error {
	builder, err := s.builder(r)
	if err != nil {
		return err
	}
	return streamProgress(w, func(progress images.Progress) error {
		return s.cluster.Images().Load(r.Context(), builder, callFor(r, r.URL.Path), progress)
	})
}

func (s *server) saveImages(w http.ResponseWriter, r *http.Request) error {
	refs := r.URL.Query()["names"]
	if name, single := mux.Vars(r)["name"]; single {
		refs = []string{name}
	}
	if len(refs) == 0 {
		return fault.Invalid("name at least one image to save")
	}
	if err := limit.Check("images", len(refs), limit.SavedImages); err != nil {
		return err
	}
	return s.cluster.Images().Save(r.Context(), refs, callFor(r, "/images/get"), func(answer *http.Response) { relay(w, answer) })
}

func (s *server) pushImage(w http.ResponseWriter, r *http.Request) error {
	call := callFor(r, "")
	call.Body = nil // clients send an empty object, and the call may be made more than once
	return streamProgress(w, func(progress images.Progress) error {
		return s.cluster.Images().Push(r.Context(), images.Join(mux.Vars(r)["name"], query(r, "tag")), call, progress)
	})
}

func (s *server) tagImage(w http.ResponseWriter, r *http.Request) error {
	if err := s.cluster.Images().Tag(r.Context(), mux.Vars(r)["name"], images.Join(query(r, "repo"), query(r, "tag"))); err != nil {
		return err
	}
	w.WriteHeader(http.StatusCreated)
	return nil
}

func (s *server) removeImage(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Has("platforms") {
		return fault.NotImplemented("a cluster removes an image for all its platforms: leave out --platform, or give that platform's image ID")
	}
	options := images.RemoveOptions{Force: flag(r, "force"), NoPrune: flag(r, "noprune")}
	report, err := s.cluster.Images().Remove(r.Context(), mux.Vars(r)["name"], options)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(report))
}

func (s *server) commitContainer(w http.ResponseWriter, r *http.Request) error {
	container, err := s.cluster.Container(query(r, "container"))
	if err != nil {
		return err
	}
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	call := callFor(r, r.URL.Path).WithJSON(string(body))
	call.Query.Set("container", container.ID)
	answer, err := s.cluster.Images().Commit(r.Context(), container.Engine, call, images.Join(query(r, "repo"), query(r, "tag")))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, answer)
}

// warmImage puts an image on all the nodes that meet the constraints.
func (s *server) warmImage(w http.ResponseWriter, r *http.Request) error {
	engines, err := s.cluster.Select(spec.Directives{Constraints: r.URL.Query()["constraint"]})
	if err != nil {
		return err
	}
	return streamProgress(w, func(progress images.Progress) error {
		return s.cluster.Images().Warm(r.Context(), query(r, "image"), engines, progress)
	})
}
