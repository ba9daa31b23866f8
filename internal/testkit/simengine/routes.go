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

type handler func(*Engine, *call) error

var handlers = map[Route]handler{
	"GET /_ping":   (*Engine).ping,
	"HEAD /_ping":  (*Engine).ping,
	"GET /version": (*Engine).version,
	Info:           atomically((*Engine).info),
	Events:         streaming((*Engine).streamEvents),

	ContainerList:                     atomically((*Engine).listContainers),
	ContainerCreate:                   atomically((*Engine).createContainer),
	"POST /containers/prune":          atomically((*Engine).pruneContainers),
	ContainerInspect:                  onContainer((*Engine).inspectContainer),
	ContainerStart:                    onContainer((*Engine).startContainer),
	"POST /containers/{name}/stop":    onContainer((*Engine).stopContainer),
	"POST /containers/{name}/restart": onContainer((*Engine).restartContainer),
	"POST /containers/{name}/kill":    onContainer((*Engine).killContainer),
	"POST /containers/{name}/pause":   onContainer((*Engine).pauseContainer),
	"POST /containers/{name}/unpause": onContainer((*Engine).unpauseContainer),
	"POST /containers/{name}/rename":  onContainer((*Engine).renameContainer),
	"POST /containers/{name}/update":  onContainer((*Engine).updateContainer),
	"POST /containers/{name}/resize":  onContainer((*Engine).resizeContainer),
	"GET /containers/{name}/top":      onContainer((*Engine).top),
	"GET /containers/{name}/changes":  onContainer((*Engine).changes),
	"DELETE /containers/{name}":       onContainer((*Engine).deleteContainer),
	ArchiveGet:                        onContainer((*Engine).getArchive),
	ArchivePut:                        onContainer((*Engine).putArchive),
	ContainerWait:                     streaming((*Engine).wait),
	"GET /containers/{name}/logs":     streaming((*Engine).logs),
	"GET /containers/{name}/stats":    streaming((*Engine).stats),
	"POST /containers/{name}/attach":  streaming((*Engine).attach),

	"POST /containers/{name}/exec": onContainer((*Engine).createExec),
	"POST /exec/{name}/start":      streaming((*Engine).startExec),
	"POST /exec/{name}/resize":     atomically((*Engine).resizeExec),
	"GET /exec/{name}/json":        atomically((*Engine).inspectExec),

	ImageList:                 atomically((*Engine).listImages),
	"GET /images/{name}/json": atomically((*Engine).inspectImage),
	ImageTag:                  atomically((*Engine).tagImage),
	"DELETE /images/{name}":   atomically((*Engine).deleteImage),
	"GET /images/get":         atomically((*Engine).saveImages),
	ImageSave:                 atomically((*Engine).saveImages),
	ImageLoad:                 atomically((*Engine).loadImages),
	ImagePull:                 (*Engine).createImage,

	"GET /volumes":           atomically((*Engine).listVolumes),
	"POST /volumes/create":   atomically((*Engine).createVolume),
	"POST /volumes/prune":    atomically((*Engine).pruneVolumes),
	"GET /volumes/{name}":    atomically((*Engine).inspectVolume),
	"DELETE /volumes/{name}": atomically((*Engine).deleteVolume),

	"GET /networks":           atomically((*Engine).listNetworks),
	"POST /networks/create":   atomically((*Engine).createNetwork),
	"POST /networks/prune":    atomically((*Engine).pruneNetworks),
	"GET /networks/{name}":    atomically((*Engine).inspectNetwork),
	"DELETE /networks/{name}": atomically((*Engine).deleteNetwork),

	"POST /networks/{name}/connect":    atomically((*Engine).connectNetwork),
	"POST /networks/{name}/disconnect": atomically((*Engine).disconnectNetwork),
	"GET /system/df":                   atomically((*Engine).volumeUsage),
}

// match returns the route of a request and the name in its path, which may
// have slashes. No two patterns overlap, so their order does not matter.
func match(method, path string) (Route, string) {
	line := method + " " + path
	for route := range handlers {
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
	c := &call{w: w, r: r, query: r.URL.Query()}
	path := r.URL.Path
	if parts := versionPrefix.FindStringSubmatch(path); parts != nil {
		c.version, path = parts[1], parts[2]
	}
	c.version = cmp.Or(c.version, e.opts.APIVersion)
	c.route, c.name = match(r.Method, path)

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
	if c.lost || c.boot.Err() != nil {
		panic(http.ErrAbortHandler)
	}
	e.distort(c)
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
	return handlers[c.route](e, c)
}

// atomically runs a handler under the engine's lock. It must answer with reply,
// which does no I/O.
func atomically(h handler) handler {
	return func(e *Engine, c *call) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		return h(e, c)
	}
}

// onContainer is atomically for the routes that name a container.
func onContainer(h func(*Engine, *call, *box) error) handler {
	return atomically(func(e *Engine, c *call) error {
		b, err := e.findContainer(c.name)
		if err != nil {
			return err
		}
		return h(e, c, b)
	})
}

// streaming counts a handler that writes as it goes and does its own locking.
func streaming(h handler) handler {
	return func(e *Engine, c *call) error {
		e.locked(func() { e.streams++ })
		defer e.locked(func() { e.streams-- })
		return h(e, c)
	}
}

func (e *Engine) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}
