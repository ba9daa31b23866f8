package api

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/versions"
	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// containerHandler serves a request for one container.
type containerHandler func(http.ResponseWriter, *http.Request, *engine.Container) error

func (s *server) onContainer(handle containerHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		container, err := s.cluster.Container(mux.Vars(r)["name"])
		if err != nil {
			return err
		}
		return restoreNameInError(handle(w, r, container), r, container)
	}
}

// pathOn returns the request's path for the container's engine, which gets its ID in
// place of the client's reference.
func pathOn(r *http.Request, c *engine.Container) string {
	const prefix = "/containers/"
	ref, id := mux.Vars(r)["name"], c.ID
	if ref == c.Name {
		id = standInForName(c)
	}
	return prefix + id + r.URL.Path[len(prefix)+len(ref):]
}

func (s *server) createContainer(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	options := createOptions(r)
	options.ClientMachine = s.clientMachine(r)
	answer, err := s.cluster.CreateContainer(r.Context(), body, options)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, answer)
}

func createOptions(r *http.Request) cluster.CreateOptions {
	return cluster.CreateOptions{
		Name:         query(r, "name"),
		Platform:     query(r, "platform"),
		APIVersion:   apiVersion(r),
		RegistryAuth: r.Header.Get("X-Registry-Auth"),
	}
}

func (s *server) inspectContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	answer, err := c.Engine.FetchJSON(r.Context(), callFor(r, pathOn(r, c)))
	if err != nil {
		return err
	}
	document, err := c.PresentInspect(answer, s.cluster.View())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

func forwardToContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	return forward(w, r, c.Engine, pathOn(r, c))
}

func attachToContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	return hijack(w, r, c.Engine, pathOn(r, c))
}

// changing returns the handler of a call that changes a container.
func (s *server) changing(effect cluster.Effect) containerHandler {
	return func(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
		return s.change(w, r, c, effect, pathOn(r, c))
	}
}

func (s *server) change(w http.ResponseWriter, r *http.Request, c *engine.Container, effect cluster.Effect, path string) error {
	resp, err := s.cluster.ChangeContainer(r.Context(), c, effect, func() (*http.Response, error) {
		return send(w, r, c.Engine, callFor(r, path))
	})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	relay(w, resp)
	return nil
}

// signalling returns the handler of stop or restart, whose signal an old engine would ignore.
func (s *server) signalling(effect cluster.Effect) containerHandler {
	return func(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
		const since = "1.42"
		if status := c.Engine.Status(); query(r, "signal") != "" && !versions.LessThan(apiVersion(r), since) && !status.API.Has(since) {
			return fault.Invalid("--signal needs API %s, and container %s is on node %s, which has %s: use docker kill --signal",
				since, c.Name, status.Name, status.API.Max)
		}
		return s.change(w, r, c, effect, pathOn(r, c))
	}
}

func (s *server) killContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	effect := cluster.Keeps
	if slices.Contains([]string{"", "9", "KILL", "SIGKILL"}, strings.ToUpper(query(r, "signal"))) {
		effect = cluster.Stops
	}
	return s.change(w, r, c, effect, pathOn(r, c))
}

func (s *server) removeContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	if !flag(r, "link") {
		return s.change(w, r, c, cluster.Removes, pathOn(r, c))
	}
	path := pathOn(r, c)
	if name := strings.TrimPrefix(mux.Vars(r)["name"], "/"); slices.Contains(c.LinkNames, name) {
		path = "/containers/" + name // the name is what is removed
	}
	return s.change(w, r, c, cluster.Keeps, path)
}

// waitForContainer sends the head as soon as the engine has registered the wait,
// and the exit code only once the view shows the exit.
func (s *server) waitForContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	resp, err := send(w, r, c.Engine, callFor(r, pathOn(r, c)))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	out := relayHead(w, resp)
	outcome, err := io.ReadAll(io.LimitReader(resp.Body, limit.BodyBytes))
	if err != nil {
		abort()
	}
	s.cluster.Changed(r.Context(), c, false)
	_, _ = out.Write(outcome) // a client that has gone cannot be told
	return nil
}

func (s *server) renameContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	if err := s.cluster.RenameContainer(r.Context(), c, query(r, "name")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) updateContainer(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	answer, err := s.cluster.UpdateContainer(r.Context(), c, body, apiVersion(r))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, string(answer))
}
