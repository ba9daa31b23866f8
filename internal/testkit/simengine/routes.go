package simengine

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/docker/docker/api/types/versions"
)

// A Route names an API call by its method and unversioned path pattern.
type Route string

// The routes that tests most often count or hang. The others are spelled alike.
const (
	Info             Route = "GET /info"
	Events           Route = "GET /events"
	ContainerList    Route = "GET /containers/json"
	ContainerCreate  Route = "POST /containers/create"
	ContainerInspect Route = "GET /containers/{name}/json"
	ContainerStart   Route = "POST /containers/{name}/start"
	ContainerWait    Route = "POST /containers/{name}/wait"
	ArchiveGet       Route = "GET /containers/{name}/archive"
	ArchivePut       Route = "PUT /containers/{name}/archive"
	ImagePull        Route = "POST /images/create"
	ImageLoad        Route = "POST /images/load"
	ImageList        Route = "GET /images/json"
	ImageSave        Route = "GET /images/{name}/get"
	ImageTag         Route = "POST /images/{name}/tag"
)

type handler func(*call) error

// routes returns the handler of every route.
func (e *Engine) routes(execs *execStore, streams *streamer) map[Route]handler {
	files := copier{disk: disk(e.opts.Root), events: e.events}
	return map[Route]handler{
		"GET /_ping":   ping,
		"HEAD /_ping":  ping,
		"GET /version": e.version,
		Info:           e.atomically(e.info),
		Events:         e.streaming(e.events.stream),

		ContainerList:                     e.atomically(e.containers.list),
		ContainerCreate:                   e.atomically(e.containers.create),
		"POST /containers/prune":          e.atomically(e.runner.prune),
		ContainerInspect:                  e.onContainer(e.containers.inspect),
		ContainerStart:                    e.onContainer(e.runner.start),
		"POST /containers/{name}/stop":    e.onContainer(e.runner.stop),
		"POST /containers/{name}/restart": e.onContainer(e.runner.restart),
		"POST /containers/{name}/kill":    e.onContainer(e.runner.kill),
		"POST /containers/{name}/pause":   e.onContainer(e.runner.pause),
		"POST /containers/{name}/unpause": e.onContainer(e.runner.unpause),
		"POST /containers/{name}/rename":  e.onContainer(e.containers.rename),
		"POST /containers/{name}/update":  e.onContainer(e.containers.update),
		"POST /containers/{name}/resize":  e.onContainer(e.runner.resize),
		"GET /containers/{name}/top":      e.onContainer(e.runner.top),
		"GET /containers/{name}/changes":  e.onContainer(changes),
		"DELETE /containers/{name}":       e.onContainer(e.runner.delete),
		ArchiveGet:                        e.onContainer(files.get),
		ArchivePut:                        e.onContainer(files.put),
		"HEAD /containers/{name}/archive": e.onContainer(files.head),
		"GET /containers/{name}/export":   e.onContainer(files.export),
		ContainerWait:                     e.streaming(streams.wait),
		"GET /containers/{name}/logs":     e.streaming(streams.logs),
		"GET /containers/{name}/stats":    e.streaming(streams.stats),
		"POST /containers/{name}/attach":  e.streaming(streams.attach),

		"POST /containers/{name}/exec": e.onContainer(execs.create),
		"POST /exec/{name}/start":      e.streaming(execs.start),
		"POST /exec/{name}/resize":     e.atomically(execs.resize),
		"GET /exec/{name}/json":        e.atomically(execs.inspect),

		ImageList:                 e.atomically(e.images.list),
		"GET /images/{name}/json": e.atomically(e.images.inspect),
		ImageTag:                  e.atomically(e.images.tag),
		"DELETE /images/{name}":   e.atomically(e.images.delete),
		"GET /images/get":         e.atomically(e.images.save),
		ImageSave:                 e.atomically(e.images.save),
		ImageLoad:                 e.atomically(e.images.load),
		ImagePull:                 e.createImage,

		"GET /volumes":           e.atomically(e.volumes.list),
		"POST /volumes/create":   e.atomically(e.volumes.create),
		"POST /volumes/prune":    e.atomically(e.volumes.prune),
		"GET /volumes/{name}":    e.atomically(e.volumes.inspect),
		"DELETE /volumes/{name}": e.atomically(e.volumes.delete),

		"GET /networks":           e.atomically(e.networks.list),
		"POST /networks/create":   e.atomically(e.networks.create),
		"POST /networks/prune":    e.atomically(e.networks.prune),
		"GET /networks/{name}":    e.atomically(e.networks.inspect),
		"DELETE /networks/{name}": e.atomically(e.networks.delete),

		"POST /networks/{name}/connect":    e.atomically(e.networks.connect),
		"POST /networks/{name}/disconnect": e.atomically(e.networks.disconnect),
		"GET /system/df":                   e.atomically(e.volumes.usage),
	}
}

// createImage is an import or a pull, which share a route.
func (e *Engine) createImage(c *call) error {
	if c.query.Has("fromSrc") {
		return e.atomically(e.images.importArchive)(c)
	}
	return e.streaming(e.images.pull)(c)
}

// match returns the route of a request and the name in its path, which may
// have slashes. No two patterns overlap, so their order does not matter.
func (e *Engine) match(method, path string) (Route, string) {
	line := method + " " + path
	for route := range e.handlers {
		prefix, suffix, named := strings.Cut(string(route), "{name}")
		rest, begins := strings.CutPrefix(line, prefix)
		if name, ends := strings.CutSuffix(rest, suffix); begins && ends && named == (name != "") {
			return route, name
		}
	}
	return "", ""
}

var versionPrefix = regexp.MustCompile(`^/v([0-9.]+)(/.*)$`)

// ServeHTTP answers one call of the Engine API.
func (e *Engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{w: w, r: r, dialect: e.dialect, faults: &e.faults, query: r.URL.Query()}
	path := r.URL.Path
	if parts := versionPrefix.FindStringSubmatch(path); parts != nil {
		c.version, path = parts[1], parts[2]
	}
	c.version = cmp.Or(c.version, e.opts.APIVersion)
	c.route, c.name = e.match(r.Method, path)

	e.mu.Lock()
	e.requests[c.route]++
	c.boot = e.boot
	e.mu.Unlock()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(c.boot, cancel)()
	c.ctx = ctx

	// The server notices a client's departure only once the body has been read.
	var err error
	if c.body, err = io.ReadAll(r.Body); err != nil || !e.awaitResume(c) || c.boot.Err() != nil {
		panic(http.ErrAbortHandler)
	}
	if err := e.dispatch(c); err != nil {
		c.fail(err)
	}
	if c.boot.Err() != nil || e.tamper(c) {
		panic(http.ErrAbortHandler)
	}
	c.finish()
}

func (e *Engine) dispatch(c *call) error {
	if c.route == "" {
		return refuse(http.StatusNotFound, "page not found")
	}
	header := c.w.Header()
	header.Set("Api-Version", e.opts.APIVersion)
	header.Set("Ostype", e.opts.OS)
	header.Set("Docker-Experimental", "false")
	header.Set("Server", "Docker/"+e.opts.Version+" ("+e.opts.OS+")")
	switch {
	case c.before(e.opts.MinAPIVersion):
		return refuse(http.StatusBadRequest, "client version %s is too old. Minimum supported API version is %s, "+
			"please upgrade your client to a newer version", c.version, e.opts.MinAPIVersion)
	case versions.GreaterThan(c.version, e.opts.APIVersion):
		return refuse(http.StatusBadRequest, "client version %s is too new. Maximum supported API version is %s",
			c.version, e.opts.APIVersion)
	}
	return e.handlers[c.route](c)
}

// atomically runs a handler under the engine's lock. It must answer with reply,
// which does not wait for the client.
func (e *Engine) atomically(h handler) handler {
	return func(c *call) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		return h(c)
	}
}

// onContainer is atomically for the routes that name a container.
func (e *Engine) onContainer(h func(*call, *storedContainer) error) handler {
	return e.atomically(func(c *call) error {
		ctr, err := e.index.find(c.name)
		if err != nil {
			return err
		}
		return h(c, ctr)
	})
}

// streaming counts a handler that writes as it goes and does its own locking.
func (e *Engine) streaming(h handler) handler {
	return func(c *call) error {
		e.mu.do(func() { e.streams++ })
		defer e.mu.do(func() { e.streams-- })
		return h(c)
	}
}
