package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

func TestErrorsAreTheEngines(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	direct := c.Engines[0].Direct()
	c.Run("--name up")
	c.Create("--name down")

	for _, call := range []string{
		"GET /nowhere",
		"PUT /containers/json",
		"GET /containers/absent/json",
		"GET /containers/absent/logs?stdout=1",
		"POST /containers/absent/start",
		"POST /containers/absent/wait",
		`POST /containers/absent/exec {"Cmd":["true"]}`,
		"DELETE /containers/absent",
		"GET /exec/absent/json",
		"POST /exec/absent/start {}",
		"GET /images/absent/json",
		"POST /images/create?fromImage=absent&tag=latest",
		`POST /containers/create {"Image":"absent"}`,
		`POST /containers/create?name=a!b {"Image":"busybox"}`,
		`POST /containers/create {"Image":"busybox","HostConfig":{"Memory":1024}}`,
		"POST /containers/create {}",
		"POST /containers/up/start",
		"POST /containers/up/unpause",
		"POST /containers/up/kill?signal=NOPE",
		"POST /containers/up/rename?name=up",
		"POST /containers/up/wait?condition=never",
		"POST /containers/up/exec {}",
		"GET /containers/up/logs",
		"DELETE /containers/up",
		"POST /containers/down/stop",
		"POST /containers/down/kill",
		"POST /containers/down/pause",
		"GET /containers/down/top",
		`POST /containers/down/exec {"Cmd":["true"]}`,
		"GET /events?since=20&until=10",
	} {
		equal(t, call, gist(c.Call("%s", call)), gist(direct.Call("%s", call)))
	}
}

// gist is the part of an error that a client acts on.
func gist(a rig.Answer) string {
	return fmt.Sprint(a.Status, " ", a.Header.Get("Content-Type"), " ", a.Get("message"))
}

func TestMalformedBodyIsABadRequest(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for _, body := range []string{`{"Image":`, `[]`, `{"Image":7}`, `{"Image":"busybox","HostConfig":{"Memory":"much"}}`} {
		c.Call("POST /containers/create %s", body).Refuses(400)
	}
	equal(t, "containers", c.Holdings(), []int{0})
}

func TestRoutesThatMakeNoSenseOnAClusterSaySo(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for call, subject := range map[string]string{
		"GET /swarm":               "swarm",
		"POST /swarm/init {}":      "swarm",
		"GET /services":            "swarm",
		"POST /services/create {}": "swarm",
		"GET /tasks":               "swarm",
		"GET /secrets":             "swarm",
		"GET /configs":             "swarm",
		"POST /plugins/pull":       "plugin",
		"POST /plugins/x/enable":   "plugin",
	} {
		answer := c.Call("%s", call)
		if answer.Status != 501 && answer.Status != 503 ||
			!strings.Contains(strings.ToLower(answer.Get("message")), subject) {
			t.Errorf("%s: got %s, want a 501 or 503 that speaks of %s", call, gist(answer), subject)
		}
	}
}
