package api

import (
	"net/http"
	"strings"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/lifecycle"
)

// A route is a row of the table. Rows have no field names, so that one without a policy does not compile.
// In a row, reading(read, handle) is a handler that passes what read returns, such as the body, to handle.
type route struct {
	method string // or several, with spaces between
	path   string // in the syntax of gorilla/mux, and without the API version
	handle handler
	policy
}

// A handler serves a request, or returns an error before it has written anything.
type handler func(http.ResponseWriter, *request) error

var withoutRegexps = strings.NewReplacer(":.+", "", ":.*", "")

// pattern returns the route's path as documentation and metrics show it, such as /containers/{name}/json.
func (r *route) pattern() string { return withoutRegexps.Replace(r.path) }

const (
	get       = http.MethodGet
	head      = http.MethodHead
	post      = http.MethodPost
	put       = http.MethodPut
	del       = http.MethodDelete
	anyMethod = "GET POST PUT DELETE"

	// A name may contain slashes, as in node/container and registry/repository.
	containerPath = "/containers/{name:.+}"
	imagePath     = "/images/{name:.+}"
	volumePath    = "/volumes/{name:.+}"
	networkPath   = "/networks/{name:.+}"

	// shoalV1 is the prefix of the routes that the Engine API does not have.
	shoalV1 = "/shoal/v1"
)

// These are the policies that routes share. policy.go explains their parts.
var (
	// Each manager answers these about itself.
	local      = allow(access.Reader, thisManager)
	adminLocal = allow(access.Admin, thisManager)

	// These change nothing, so they work without a quorum.
	read               = allow(access.Reader, primaryIfAny).with(needsEngines | resendable)
	adminRead          = allow(access.Admin, primaryIfAny).with(needsEngines | resendable).guardedBy(passes)
	containerRead      = read.with(aboutContainer)
	adminContainerRead = adminRead.with(aboutContainer)
	filesRead          = adminContainerRead.guardedBy(readsFiles)

	// These concern only the engine of a container that exists, so they too work without a quorum.
	containerUse    = allow(access.Admin, primaryIfAny).with(needsEngines | aboutContainer).guardedBy(changesContainer)
	containerChange = containerUse.with(audited)
	containerEntry  = containerChange.guardedBy(entersContainer)
	execUse         = allow(access.Admin, primaryIfAny).with(needsEngines | aboutExec).guardedBy(usesExec)

	// Placing a container, giving out a name and writing to the store all need a quorum. Of these, askPrimary is for
	// requests that change nothing that the user would notice, and openChange for those that need no guard.
	change     = allow(access.Admin, primaryOnly).with(needsEngines | audited)
	openChange = change.guardedBy(passes)
	askPrimary = allow(access.Admin, primaryOnly).with(needsEngines).guardedBy(passes)

	// These do not wait for the engines, so that access can be revoked while engines hang.
	storeRead   = allow(access.Admin, primaryIfAny).with(resendable)
	storeChange = allow(access.Admin, primaryOnly).with(audited)

	// These policies have one route each.
	eventStream = allow(access.Reader, primaryIfAny).with(resendable).endlessIf(always)
	logStream   = containerRead.with(secretDetails).endlessIf(followsLog)
	backup      = allow(access.Admin, primaryOnly).with(resendable)

	// refusal is for the requests that a cluster does not serve.
	refusal = local.with(unserved)
)

// notFound is the route of a request that matches no row.
var notFound = route{anyMethod, "", refuse(errNoRoute), refusal}

// routeTable returns every route of the API. The router tries the rows in order, so the busiest
// come first, and a path comes before any that has a wildcard which would also match it.
func routeTable(c *cluster.Cluster, options Options) []route {
	var (
		system     = systemHandlers{cors: options.CORS, debug: options.Debug}
		info       = infoHandlers{cluster: c, version: options.Version}
		events     = eventHandlers{events: c.Events, log: options.Log}
		containers = containerHandlers{cluster: c}
		execs      = execHandlers{index: c.Execs}
		images     = imageHandlers{cluster: c}
		builds     = buildHandlers{cluster: c, log: options.Log}
		volumes    = volumeHandlers{volumes: c.Volumes}
		networks   = networkHandlers{cluster: c}
		prune      = pruners{cluster: c}
		disks      = &diskHandlers{cluster: c}
		nodes      = nodeHandlers{cluster: c}
		scheduling = schedulingHandlers{placer: c.Placer, status: c.Status, runs: c.Runs}
		status     = statusHandlers{reporter: c.Status, load: c.Load, examine: c.Diagnose}
		admin      = adminHandlers{secrets: c.Secrets, store: c.Store, gate: options.Gate}

		// These find the container or the engine that a request is for, and give it to a handler.
		onContainer, onExec, onBuilder = containers.withContainer, execs.withEngine, builds.withBuilder
		onHeld                         = containers.withHeld
		// toEngine has the container's engine answer.
		toEngine = onContainer(proxyToContainer)
		monitor  = fromHTTP(c.Metrics.Monitor(c.Unready))
	)
	return []route{
		{head, "/_ping", system.ping, local},
		{get, "/_ping", system.ping, local},

		{post, "/containers/create", reading(readJSON, containers.create), openChange.with(repeatable)},
		{get, "/containers/json", reading(containerQuery, containers.list), read},
		{get, containerPath + "/json", containers.watching(containers.inspect), containerRead.hiding(containerSecrets)},
		{post, containerPath + "/attach", onHeld(containers.attach), containerEntry.with(rawStream)},
		{post, containerPath + "/wait", onHeld(containers.wait), containerUse.guardedBy(passes)},
		{post, containerPath + "/start", containers.changing(lifecycle.Starts), containerChange.with(changesPorts)},
		{post, containerPath + "/stop", containers.signalling(lifecycle.Stops), containerChange.with(changesPorts)},
		{post, containerPath + "/restart", containers.signalling(lifecycle.Starts), containerChange.with(changesPorts)},
		{post, containerPath + "/kill", onContainer(containers.kill), containerChange},
		{post, containerPath + "/pause", containers.changing(lifecycle.Keeps), containerChange},
		{post, containerPath + "/unpause", containers.changing(lifecycle.Keeps), containerChange},
		{post, containerPath + "/resize", toEngine, containerUse},
		{post, containerPath + "/rename", onContainer(containers.rename), change.guardedBy(changesContainer)},
		{post, containerPath + "/update", onContainer(containers.update), change.guardedBy(changesContainer)},
		{get, containerPath + "/logs", onHeld(containers.logs), logStream},
		{get, containerPath + "/stats", containers.watching(stats), containerRead.endlessIf(streamsStats)},
		{get, containerPath + "/top", toEngine, adminContainerRead},
		{get, containerPath + "/changes", toEngine, adminContainerRead},
		{get, containerPath + "/export", toEngine, adminContainerRead},
		{get, containerPath + "/archive", toEngine, filesRead},
		{head, containerPath + "/archive", toEngine, filesRead},
		{put, containerPath + "/archive", toEngine, containerEntry},
		{get, containerPath + "/attach/ws", onHeld(containers.attach), containerEntry.with(resendable)},
		{get, containerPath + "/checkpoints", toEngine, adminContainerRead.guardedBy(nil)},
		{post, containerPath + "/checkpoints", containers.changing(lifecycle.Keeps), change},
		{del, containerPath + "/checkpoints/{checkpoint}", toEngine, change},
		{del, containerPath, containers.remove, containerChange},
		{post, "/containers/prune", pruning("ContainersDeleted", prune.containers), openChange},
		{get, "/containers/ps", reading(containerQuery, containers.list), read}, // Classic Swarm's alias

		{post, containerPath + "/exec", onContainer(execs.create), containerChange.guardedBy(createsExec)},
		{post, "/exec/{id}/start", onExec(hijack), execUse.with(audited | rawStream | opensExecOutput)},
		{post, "/exec/{id}/resize", onExec(proxy), execUse},
		{get, "/exec/{id}/json", onExec(execs.inspect), read.with(aboutExec | checksExecOutput)},

		{get, "/version", info.describeVersion, local},
		{get, "/info", info.describe, local.hiding(withoutQuotedOptions)},
		{get, "/events", reading(eventQuery, events.stream), eventStream},
		{get, "/system/df", disks.usage, adminRead},
		{post, "/auth", onBuilder(proxy), askPrimary},

		{get, "/images/json", reading(readFilters, images.list), read},
		{get, imagePath + "/json", describing(c.Images.Lister.Inspect), read.hiding(imageSecrets)},
		{post, "/images/create", onBuilder(images.create), openChange.with(stallLimited)},
		{post, "/images/load", onBuilder(images.load), openChange.with(stallLimited)},
		{get, "/images/get", images.save, adminRead},
		{get, imagePath + "/get", images.save, adminRead},
		{get, imagePath + "/history", describing(c.Images.Lister.History), adminRead},
		{get, imagePath + "/attestations", describing(c.Images.Lister.Attestations), adminRead},
		{post, imagePath + "/push", images.push, openChange},
		{post, imagePath + "/tag", images.tag, openChange.with(repeatable)},
		{del, imagePath, images.remove, change.guardedBy(removesImage)},
		{post, "/images/prune", pruning("ImagesDeleted", prune.images), openChange},
		{post, "/commit", images.commit, change.guardedBy(commitsContainer)},
		{get, "/images/search", onBuilder(proxy), adminRead},
		{get, "/distribution/{name:.+}/json", onBuilder(proxy), adminRead},
		{post, shoalV1 + "/images/warm", images.warm, change},

		{get, "/volumes", reading(readFilters, volumes.list), read.hiding(volumeListSecrets)},
		{post, "/volumes/create", creating(c.Volumes.Create), change.guardedBy(createsVolume)},
		{post, "/volumes/prune", pruning("VolumesDeleted", prune.volumes), openChange},
		{get, volumePath, volumes.inspect, read.hiding(volumeSecrets)},
		{del, volumePath, volumes.remove, change.guardedBy(removesVolume)},
		{post, shoalV1 + volumePath + "/move", moving(c.Placer.MoveVolume), change.with(stallLimited)},

		{get, "/networks", reading(readFilters, networks.list), read},
		{get, "/networks/", reading(readFilters, networks.list), read},
		{post, "/networks/create", creating(c.Networks.Create), change.guardedBy(createsNetwork)},
		{post, "/networks/prune", pruning("NetworksDeleted", prune.networks), openChange},
		{get, networkPath, networks.inspect, read},
		{del, networkPath, networks.remove, change.guardedBy(removesNetwork)},
		{post, networkPath + "/connect", connecting(c.Lifecycle.Connect), change.guardedBy(connectsContainer)},
		{post, networkPath + "/disconnect", connecting(c.Lifecycle.Disconnect), change.guardedBy(connectsContainer)},

		{post, "/grpc", onBuilder(builds.serveBuildKit), openChange},
		{post, "/session", onBuilder(hijack), openChange},
		{post, "/build", onBuilder(builds.build), openChange},
		{post, "/build/cancel", onBuilder(proxy), openChange},
		{post, "/build/prune", pruning("CachesDeleted", prune.buildCache), openChange},

		// These are Swarm mode's routes, so that `docker node` administers a cluster.
		{get, "/nodes", reading(readFilters, nodes.list), read.hiding(withoutQuotedOptions)},
		{get, "/nodes/{id}", nodes.withNode(nodes.inspect), read.hiding(withoutQuotedOptions)},
		{post, "/nodes/{id}/update", nodes.withNode(nodes.update), change},
		{del, "/nodes/{id}", nodes.withNode(nodes.remove), change},

		{post, shoalV1 + "/explain", reading(readJSON, scheduling.explain), askPrimary},
		{get, shoalV1 + containerPath + "/explain", scheduling.explainContainer, read.hiding(withoutQuotedOptions)},
		{get, shoalV1 + "/queue", scheduling.listWaiting, read.hiding(withoutQuotedOptions)},
		{post, shoalV1 + containerPath + "/adopt", scheduling.adopt, change},
		{post, shoalV1 + containerPath + "/move", moving(c.Placer.MoveContainer), change.with(stallLimited)},
		{get, shoalV1 + "/rebalance", scheduling.planRebalance, adminRead.guardedBy(nil)},
		{post, shoalV1 + "/moves", reading(decodeJSON[report.Move], scheduling.move), change},
		{get, shoalV1 + "/sightings/{id}", scheduling.lastRun, adminLocal.with(needsReady)},

		{get, shoalV1 + "/status", status.summarize, read.hiding(withoutQuotedOptions)},
		{get, shoalV1 + "/containers", status.listContainers, read},
		{get, shoalV1 + containerPath, status.describeContainer, read},
		{get, shoalV1 + "/doctor", status.diagnose, storeRead},

		{get, shoalV1 + "/contexts", admin.listContexts, storeRead},
		{post, shoalV1 + "/contexts", reading(decodeJSON[report.ContextRequest], admin.issueContext), storeChange},
		{del, shoalV1 + "/contexts/{name}", admin.revokeContext, storeChange},
		{post, shoalV1 + "/contexts/{name}/reinstate", admin.reinstateContext, storeChange},
		{post, shoalV1 + "/token/rotate", changingToken(c.Secrets.RotateToken), storeChange},
		{post, shoalV1 + "/token/reinstate", changingToken(c.Secrets.ReinstateToken), storeChange},
		{post, shoalV1 + "/secrets/replace", admin.replaceSecrets, storeChange},
		{get, shoalV1 + "/store", admin.dumpStore, backup},

		{get, "/metrics", monitor, local},
		{get, "/healthz", monitor, local},
		{get, "/readyz", monitor, local},
		{get, "/debug/pprof/{name:.*}", system.profile, adminLocal},
		{http.MethodOptions, "/{path:.*}", system.preflight, adminLocal},

		// These parts of the Engine API make no sense on a cluster.
		{post, "/swarm/{action:init|join}", refuse(errEnterSwarm), refusal},
		{post, "/swarm/leave", refuse(errLeaveSwarm), refusal},
		{anyMethod, "/{resource:swarm|services|tasks|secrets|configs}{rest:(?:/.*)?}", refuse(errNotInSwarm), refusal},
		{put, volumePath, refuse(errNotInSwarm), refusal},
		{get, "/plugins", listNoPlugins, refusal},
		{get, "/plugins/{name:.+}/json", inspectNoPlugin, refusal},
		{anyMethod, "/plugins/{rest:.*}", refuse(errPlugins), refusal},
	}
}
