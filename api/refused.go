package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// refusedRoutes are the parts of the Engine API that make no sense on a cluster.
// A route's method may be several, with spaces between.
func refusedRoutes() []route {
	const anyMethod = "GET POST PUT DELETE"
	// SDKs probe for Swarm mode, and know an engine's status and first sentence.
	notInSwarm := fault.Unavailable("This node is not a swarm manager. It is a Shoal cluster, which places plain containers " +
		"and has no Swarm mode: use docker run or Compose.")
	return []route{
		{post, "/swarm/{action:init|join}", refuse(fault.NotImplemented("a Shoal cluster cannot enter Swarm mode: add a machine with shoal join"))},
		{post, "/swarm/leave", refuse(fault.Unavailable("This node is not part of a swarm"))},
		{anyMethod, "/{resource:swarm|services|tasks|secrets|configs}{rest:(?:/.*)?}", refuse(notInSwarm)},
		{put, "/volumes/{name:.+}", refuse(notInSwarm)},
		{get, "/plugins", listNoPlugins},
		{get, "/plugins/{name:.+}/json", inspectNoPlugin},
		{anyMethod, "/plugins/{rest:.*}", refuse(fault.NotImplemented(pluginAdvice))},
	}
}

func refuse(err error) handler { return func(http.ResponseWriter, *http.Request) error { return err } }

const pluginAdvice = "plugins belong to one engine, not to a cluster: run docker plugin on each node"

// listNoPlugins and inspectNoPlugin answer as an engine without plugins does:
// `docker inspect` looks among them for a name of any kind.
func listNoPlugins(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, "[]")
}

func inspectNoPlugin(_ http.ResponseWriter, r *http.Request) error {
	return fault.NotFound("plugin %q not found: %s", mux.Vars(r)["name"], pluginAdvice)
}
