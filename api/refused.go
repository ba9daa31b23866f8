package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const pluginAdvice = "plugins belong to one engine, not to a cluster: run docker plugin on each node"

// These are the answers to the requests that a cluster does not serve.
var (
	errNoRoute    = fault.NotFound("page not found")
	errPlugins    = fault.NotImplemented(pluginAdvice)
	errEnterSwarm = fault.NotImplemented("a Shoal cluster cannot enter Swarm mode: add a machine with shoal join")
	errLeaveSwarm = fault.Unavailable("This node is not part of a swarm")
	// SDKs probe for Swarm mode, and recognise an engine's status and first sentence.
	errNotInSwarm = fault.Unavailable("This node is not a swarm manager. It is a Shoal cluster, " +
		"which places plain containers and has no Swarm mode: use docker run or Compose.")
)

func refuse(err error) handler { return func(http.ResponseWriter, *request) error { return err } }

// listNoPlugins and inspectNoPlugin answer as an engine without plugins does:
// `docker inspect` looks among them for a name of any kind.
func listNoPlugins(w http.ResponseWriter, _ *request) error {
	return writeJSON(w, http.StatusOK, "[]", nil)
}

func inspectNoPlugin(_ http.ResponseWriter, r *request) error {
	return fault.NotFound("plugin %q not found: %s", r.name(), pluginAdvice)
}
