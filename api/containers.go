package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/lifecycle"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// containerHandlers serve /containers. `docker run` calls create, attach, wait and start, in that order.
type containerHandlers struct {
	cluster *cluster.Cluster
}

// create has the cluster choose a node, and create the container there.
func (h containerHandlers) create(w http.ResponseWriter, r *request, body []byte) error {
	created, err := h.cluster.Placer.Create(r.Context(), body, createOptions(r))
	return writeJSON(w, http.StatusCreated, created, err)
}

func createOptions(r *request) placement.Options {
	return placement.Options{
		Name:         r.query("name"),
		Platform:     r.query("platform"),
		APIVersion:   r.version,
		RegistryAuth: r.Header.Get("X-Registry-Auth"),
		Caller:       r.caller,
	}
}

// A containerHandler serves a request for a container that exists.
type containerHandler func(http.ResponseWriter, *request, *view.Container) error

// A heldHandler is a containerHandler that may release its container before it has finished.
type heldHandler func(http.ResponseWriter, *request, *lifecycle.Held) error

// withContainer finds the container that the request's path names, and keeps it from moving while handle lasts.
func (h containerHandlers) withContainer(handle containerHandler) handler {
	return h.withHeld(keeping(handle))
}

func (h containerHandlers) withHeld(handle heldHandler) handler {
	return holding(h.cluster.Lifecycle.Hold, handle)
}

func keeping(handle containerHandler) heldHandler {
	return func(w http.ResponseWriter, r *request, held *lifecycle.Held) error {
		return handle(w, r, held.Container)
	}
}

func holding(hold func(context.Context, string) (*lifecycle.Held, error), handle heldHandler) handler {
	return func(w http.ResponseWriter, r *request) error {
		held, err := hold(r.Context(), r.name())
		if err != nil {
			return err
		}
		defer held.Release()
		if r.vetted != "" && r.vetted != held.PublicID() {
			return fault.Conflict("%s has just come to mean another container: try again", r.name())
		}
		return asAsked(handle(w, r, held), r, held.Container)
	}
}

// watching is withContainer for a request that need not wait for a move, and must not hold one up.
func (h containerHandlers) watching(handle containerHandler) handler {
	return func(w http.ResponseWriter, r *request) error {
		for gone := ""; ; {
			c, err := h.cluster.Containers.Reachable(r.name())
			if err != nil {
				return err
			}
			// The original may have been removed just as it was asked.
			if err = handle(w, r, c); !errdefs.IsNotFound(err) || c.ID == gone {
				return asAsked(err, r, c)
			}
			gone = c.ID
		}
	}
}

// asAsked rewrites an engine's refusal with restoreName. Any other error stays as it is.
func asAsked(err error, r *request, c *view.Container) error {
	if refusal, ok := errors.AsType[*engine.RefusalError](err); ok {
		refusal.Message = restoreName(refusal.Message, r, c)
	}
	return err
}

// hijack sends a request that the engine may answer by taking over the connection, with or without
// an upgrade, and then joins the client to that connection. Attach and exec work in this way.
func hijack(w http.ResponseWriter, r *request, e *view.Engine, path string) error {
	stream, err := openStream(r, e, path)
	if err != nil {
		return err
	}
	defer stream.Close()
	return relayStream(w, r, stream.Response, stream.Conn, stream.Reader)
}

func openStream(r *request, e *view.Engine, path string) (*engine.Hijacked, error) {
	call := r.call(path)
	keepUpgrade(call.Header, r)
	// An engine that takes over the connection before it has read all of a
	// chunked body would pass the last chunk to the container as input.
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	call.Body = bytes.NewReader(body)
	// A client with no input closes its sending half at once. That cancels the
	// request's context, though the client still waits for output.
	return e.Hijack(context.WithoutCancel(r.Context()), call)
}

// withEffect is withContainer for a change. A start may first move the container to where it can run.
func (h containerHandlers) withEffect(effect lifecycle.Effect, handle containerHandler) handler {
	if effect == lifecycle.Starts {
		return holding(h.cluster.Lifecycle.HoldToStart, keeping(handle))
	}
	return h.withContainer(handle)
}

// changing returns the handler of a change that always has the same effect, such as a start or a pause.
func (h containerHandlers) changing(effect lifecycle.Effect) handler {
	return h.withEffect(effect, func(w http.ResponseWriter, r *request, c *view.Container) error {
		return h.change(w, r, c, effect, pathOn(r, c))
	})
}

// change sends a request that changes a container to its engine. It does so through the cluster,
// which has to know the effect: whether the container will run, stop or be gone.
func (h containerHandlers) change(
	w http.ResponseWriter, r *request, c *view.Container, effect lifecycle.Effect, path string,
) error {
	resp, err := h.cluster.Lifecycle.Change(r.Context(), c, effect, func() (*http.Response, error) {
		return sendToContainer(w, r, c, path)
	})
	return relayAndClose(w, resp, err)
}

// sendToContainer sends a request to the container's engine, and returns the response that the client should get.
func sendToContainer(w http.ResponseWriter, r *request, c *view.Container, path string) (*http.Response, error) {
	keepUploading(w)
	resp, err := c.Engine.Do(r.Context(), r.call(path))
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, err
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, limit.BodyBytes)) // If this fails, the client gets what arrived.
	_ = resp.Body.Close()
	refusal := restoreName(string(body), r, c)
	resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(refusal)), int64(len(refusal))
	resp.Header.Del("Content-Length")
	return resp, nil
}

// pathOn returns the request's path for the container's engine, with the container's ID in place
// of the client's reference. A name could mean another container by the time that the call arrives.
func pathOn(r *request, c *view.Container) string {
	const prefix = "/containers/"
	id := c.ID
	if r.name() == c.Name {
		id = standInForName(c)
	}
	return prefix + id + r.URL.Path[len(prefix)+len(r.name()):]
}

// standInForName returns what an engine is given in place of a container's name: the ID without
// its last digit. An engine's errors quote the reference that it was given, and some also quote
// the full ID, so restoreName must be able to tell the two apart.
func standInForName(c *view.Container) string { return c.ID[:len(c.ID)-1] }

// restoreName rewrites an engine's error as if it had been given the client's reference, and knew the public IDs.
func restoreName(message string, r *request, c *view.Container) string {
	message = regexp.MustCompile(standInForName(c)+`\b`).ReplaceAllLiteralString(message, r.name())
	return c.Engine.Mirror.IDs.Replace(message)
}

// proxyToContainer serves a request about which the cluster needs to know nothing.
func proxyToContainer(w http.ResponseWriter, r *request, c *view.Container) error {
	resp, err := sendToContainer(w, r, c, pathOn(r, c))
	return relayAndClose(w, resp, err)
}

// stats gives each sample, which is one line, the container's public ID.
func stats(w http.ResponseWriter, r *request, c *view.Container) error {
	if c.Alias == "" {
		return proxyToContainer(w, r, c)
	}
	resp, err := sendToContainer(w, r, c, pathOn(r, c))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	out, samples := relayHeader(w, resp), bufio.NewReader(resp.Body)
	for err == nil {
		var sample string
		sample, err = samples.ReadString('\n')
		_, _ = io.WriteString(out, c.Engine.Mirror.IDs.Replace(sample)) // A client that has gone cancels the call.
	}
	if !errors.Is(err, io.EOF) {
		abort()
	}
	return nil
}

func (h containerHandlers) inspect(w http.ResponseWriter, r *request, c *view.Container) error {
	answer, err := c.Engine.FetchJSON(r.Context(), r.call(pathOn(r, c)))
	if err != nil {
		return err
	}
	document, err := c.PresentInspect(h.cluster.Mover.AsBefore(c, answer), presentation(h.cluster, r))
	if err == nil && comparesLabels(r) {
		document = present.WithoutLabels(gjson.Parse(document), label.Added...).Raw
	}
	return writeJSON(w, http.StatusOK, document, err)
}

// signalling returns the handler of a stop or a restart. It refuses a signal that the container's
// engine is so old that it would ignore.
func (h containerHandlers) signalling(effect lifecycle.Effect) handler {
	const since = "1.42"
	return h.withEffect(effect, func(w http.ResponseWriter, r *request, c *view.Container) error {
		if status := c.Engine.Status(); r.query("signal") != "" && !r.olderThan(since) && !status.API.Has(since) {
			return fault.Invalid("--signal needs API %s, and container %s is on node %s, which has %s: use docker kill --signal",
				since, c.Name, status.Name, status.API.Max)
		}
		return h.change(w, r, c, effect, pathOn(r, c))
	})
}

func (h containerHandlers) kill(w http.ResponseWriter, r *request, c *view.Container) error {
	effect := lifecycle.Keeps
	if slices.Contains([]string{"", "9", "KILL", "SIGKILL"}, strings.ToUpper(r.query("signal"))) {
		effect = lifecycle.Stops
	}
	return h.change(w, r, c, effect, pathOn(r, c))
}

// remove also reaches a container that is on no engine, and of which only the store still has a record.
func (h containerHandlers) remove(w http.ResponseWriter, r *request) error {
	if stranded, err := h.cluster.Lifecycle.RemoveStranded(r.Context(), r.name()); stranded {
		return writeStatus(w, http.StatusNoContent, err)
	}
	return h.withContainer(h.removeFromEngine)(w, r)
}

func (h containerHandlers) removeFromEngine(w http.ResponseWriter, r *request, c *view.Container) error {
	switch {
	case r.flag("link"):
	case r.flag("v"):
		return h.change(w, r, c, lifecycle.RemovesWithVolumes, pathOn(r, c))
	default:
		return h.change(w, r, c, lifecycle.Removes, pathOn(r, c))
	}
	path := pathOn(r, c)
	if name := strings.TrimPrefix(r.name(), "/"); slices.Contains(c.LinkNames, name) {
		path = "/containers/" + name // The link's name is what is being removed, so the engine needs it.
	}
	return h.change(w, r, c, lifecycle.Keeps, path)
}

func (h containerHandlers) rename(w http.ResponseWriter, r *request, c *view.Container) error {
	return writeStatus(w, http.StatusNoContent, h.cluster.Lifecycle.Rename(r.Context(), c, r.query("name")))
}

func (h containerHandlers) update(w http.ResponseWriter, r *request, c *view.Container) error {
	body, err := readJSON(r)
	if err != nil {
		return err
	}
	answer, err := h.cluster.Lifecycle.Update(r.Context(), c, body, r.version)
	return writeJSON(w, http.StatusOK, string(answer), err)
}
