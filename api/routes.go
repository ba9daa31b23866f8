package api

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// handler serves a request, or returns an error before it has written anything.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	method, path string
	handle       handler
}

var matcher = regexp.MustCompile(`:\.[+*]`)

// pattern is the route's path as people know it, such as /containers/{name}/json.
func (r route) pattern() string { return matcher.ReplaceAllString(r.path, "") }

func (r route) String() string { return r.method + " " + r.pattern() }

// onOneEngine matches the routes that write, and are yet the business of one engine alone.
var onOneEngine = regexp.MustCompile(`^/exec/|^/containers/\{name\}($|/(start|stop|restart|kill|pause|unpause|wait|attach|resize|exec|archive)$)`)

func (r route) needs() need {
	if r.method == get || r.method == head || onOneEngine.MatchString(r.pattern()) {
		return view
	}
	return quorum
}

const (
	get  = http.MethodGet
	head = http.MethodHead
	post = http.MethodPost
	put  = http.MethodPut
	del  = http.MethodDelete

	// References may hold slashes, as in node/name and registry/repository.
	containerPath = "/containers/{name:.+}"
	imagePath     = "/images/{name:.+}"
)

// routes returns the router. It tries patterns in order, so the busiest come
// first, and fixed paths before the greedy ones that would swallow them.
func (s *server) routes() *mux.Router {
	router := mux.NewRouter().SkipClean(true)
	notFound := refuse(fault.NotFound("page not found"))
	router.NotFoundHandler = s.recorded(unserved, s.serve(notFound))
	router.MethodNotAllowedHandler = router.NotFoundHandler

	for _, r := range s.servedRoutes() {
		router.Methods(r.method).Path(r.path).Handler(s.cutShort(r, s.recorded(r, s.serve(s.authorized(r, r.handle)))))
	}
	for _, r := range refusedRoutes() {
		router.Methods(strings.Fields(r.method)...).Path(r.path).Handler(s.recorded(unserved, s.serve(r.handle)))
	}
	return router
}

// servedRoutes are all that do something.
func (s *server) servedRoutes() []route {
	onCluster := s.clusterRoutes()
	for i, r := range onCluster {
		onCluster[i].handle = s.atPrimary(r.needs(), s.whenJoined(s.whenReady(r.handle)))
		onCluster[i].handle = s.noticingCuts(onCluster[i])
	}
	return slices.Concat(s.systemRoutes(), onCluster, s.accessRoutes(), s.monitorRoutes(), s.debugRoutes())
}

// clusterRoutes are those that need the engines to have been read.
func (s *server) clusterRoutes() []route {
	return slices.Concat(
		s.containerRoutes(), s.execRoutes(), s.imageRoutes(), s.volumeRoutes(), s.networkRoutes(), s.buildRoutes(),
		s.schedulingRoutes(), s.pictureRoutes(), s.nodeRoutes(), s.maintenanceRoutes(),
	)
}

func (s *server) systemRoutes() []route {
	return []route{
		{head, "/_ping", s.ping},
		{get, "/_ping", s.ping},
		{get, "/version", s.version},
		{get, "/info", s.info},
		{get, "/events", s.atPrimary(view, s.events)},
		{get, "/shoal/v1/store", s.atPrimary(quorum, s.dumpStore)},
		{get, "/shoal/v1/sightings/{id}", s.whenReady(s.sighting)},
		{get, "/shoal/v1/doctor", s.atPrimary(view, s.diagnose)},
		{http.MethodOptions, "/{path:.*}", s.preflight},
	}
}

func (s *server) containerRoutes() []route {
	return []route{
		{post, "/containers/create", s.createContainer},
		{get, "/containers/json", s.listContainers},
		{get, containerPath + "/json", s.onContainer(s.inspectContainer)},
		{post, containerPath + "/start", s.onContainer(s.changing(cluster.Starts))},
		{post, containerPath + "/wait", s.onContainer(s.waitForContainer)},
		{post, containerPath + "/attach", s.onContainer(attachToContainer)},
		{post, containerPath + "/stop", s.onContainer(s.signalling(cluster.Stops))},
		{post, containerPath + "/restart", s.onContainer(s.signalling(cluster.Starts))},
		{post, containerPath + "/kill", s.onContainer(s.killContainer)},
		{post, containerPath + "/pause", s.onContainer(s.changing(cluster.Keeps))},
		{post, containerPath + "/unpause", s.onContainer(s.changing(cluster.Keeps))},
		{post, containerPath + "/resize", s.onContainer(forwardToContainer)},
		{post, containerPath + "/rename", s.onContainer(s.renameContainer)},
		{post, containerPath + "/update", s.onContainer(s.updateContainer)},
		{get, containerPath + "/logs", s.onContainer(forwardToContainer)},
		{get, containerPath + "/stats", s.onContainer(forwardToContainer)},
		{get, containerPath + "/top", s.onContainer(forwardToContainer)},
		{get, containerPath + "/changes", s.onContainer(forwardToContainer)},
		{get, containerPath + "/export", s.onContainer(forwardToContainer)},
		{get, containerPath + "/archive", s.onContainer(forwardToContainer)},
		{get, containerPath + "/checkpoints", s.onContainer(forwardToContainer)},
		{head, containerPath + "/archive", s.onContainer(forwardToContainer)},
		{put, containerPath + "/archive", s.onContainer(forwardToContainer)},
		{get, containerPath + "/attach/ws", s.onContainer(attachToContainer)},
		{post, containerPath + "/checkpoints", s.onContainer(s.changing(cluster.Keeps))},
		{del, containerPath + "/checkpoints/{checkpoint}", s.onContainer(forwardToContainer)},
		{del, containerPath, s.removingStranded(s.onContainer(s.removeContainer))},
		{post, "/containers/prune", pruning("ContainersDeleted", s.cluster.PruneContainers)},
		{get, "/containers/ps", s.listContainers}, // Classic Swarm's alias
	}
}

func (s *server) execRoutes() []route {
	return []route{
		{post, containerPath + "/exec", s.onContainer(s.createExec)},
		{post, "/exec/{id}/start", s.onExec(hijack)},
		{post, "/exec/{id}/resize", s.onExec(forward)},
		{get, "/exec/{id}/json", s.onExec(inspectExec)},
	}
}

func (s *server) imageRoutes() []route {
	return []route{
		{get, "/images/json", s.listImages},
		{get, imagePath + "/json", s.inspectImage},
		{post, "/images/create", impatient(stallLimit, s.createImage)},
		{post, "/images/load", impatient(stallLimit, s.loadImages)},
		{get, "/images/get", s.saveImages},
		{get, imagePath + "/get", s.saveImages},
		{get, imagePath + "/history", s.imageHistory},
		{post, imagePath + "/push", s.pushImage},
		{post, imagePath + "/tag", s.tagImage},
		{del, imagePath, s.removeImage},
		{post, "/images/prune", pruning("ImagesDeleted", s.cluster.Images().Prune)},
		{get, "/system/df", s.diskUsage},
		{post, "/commit", s.commitContainer},
		{get, "/images/search", s.onBuilder(forward)},
		{get, "/distribution/{name:.+}/json", s.onBuilder(forward)},
		{post, "/auth", s.onBuilder(forward)},
		{post, "/shoal/v1/images/warm", s.warmImage},
	}
}

func (s *server) volumeRoutes() []route {
	return []route{
		{get, "/volumes", s.listVolumes},
		{post, "/volumes/create", creating(s.cluster.Volumes().Create)},
		{post, "/volumes/prune", s.pruneVolumes},
		{get, "/volumes/{name:.+}", s.inspectVolume},
		{del, "/volumes/{name:.+}", s.removeVolume},
		{post, "/shoal/v1/volumes/{name:.+}/move", impatient(stallLimit, s.moveVolume)},
	}
}

func (s *server) networkRoutes() []route {
	return []route{
		{get, "/networks", s.listNetworks},
		{get, "/networks/", s.listNetworks},
		{post, "/networks/create", creating(s.cluster.Networks().Create)},
		{post, "/networks/prune", pruning("NetworksDeleted", s.cluster.Networks().Prune)},
		{get, "/networks/{name:.+}", s.inspectNetwork},
		{del, "/networks/{name:.+}", s.removeNetwork},
		{post, "/networks/{name:.+}/connect", connecting(s.cluster.ConnectNetwork)},
		{post, "/networks/{name:.+}/disconnect", connecting(s.cluster.DisconnectNetwork)},
	}
}

func (s *server) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer watchBody(w, r)()
		if err := handle(w, r); err != nil {
			s.writeError(w, r, err)
		}
	})
}

// whenReady holds a request back while a manager that is starting, or has just become the
// primary, reads its engines.
func (s *server) whenReady(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := s.cluster.AwaitReady(r.Context()); err != nil {
			return err
		}
		return handle(w, r)
	}
}
