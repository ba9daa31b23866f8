package api

import (
	"encoding/json"
	"strings"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/view"
)

// vantageHeader carries a cluster.Vantage with a request that is forwarded.
const vantageHeader = "Shoal-Client-Vantage"

// presentation returns how containers are shown to the request's client.
func presentation(c *cluster.Cluster, r *request) view.Presentation {
	if !r.caller.Forwarded() {
		return c.Presentation(c.Locate(r.caller.Origin))
	}
	var vantage cluster.Vantage
	_ = json.Unmarshal([]byte(r.Header.Get(vantageHeader)), &vantage) // A manager of the first release sends none.
	return c.Presentation(vantage)
}

// comparesLabels reports whether the client may make a container again for having labels that it did not ask for.
// Ansible does so in a strict comparison. Other programs read the labels that Shoal adds, so they must stay.
func comparesLabels(r *request) bool { return strings.HasPrefix(r.UserAgent(), "ansible") }
