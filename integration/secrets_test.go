package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

func TestReadOnlyContextSeesNamesAndNoValues(t *testing.T) {
	t.Parallel()
	const secret = "swordfish"
	c := rig.NewGossipCluster(t, 1)
	board := c.NewContext("board", "--read-only")
	c.Call(`POST /volumes/create {"Name":"share","DriverOpts":{"o":"password=%s"}}`, secret).Is(201)
	c.Call(`POST /containers/create?name=db {"Image":"busybox","Env":["PASSWORD=%[1]s=","EMPTY"],"HostConfig":{`+
		`"LogConfig":{"Type":"splunk","Config":{"splunk-token":%[1]q}},`+
		`"Mounts":[{"Type":"volume","Source":"own","Target":"/own",`+
		`"VolumeOptions":{"DriverConfig":{"Name":"local","Options":{"o":%[1]q}}}}]}}`, secret).Is(201)
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		isInspect := strings.Contains(r.URL.Path, "/images/sha256:") && strings.HasSuffix(r.URL.Path, "/json")
		if isInspect {
			_, _ = w.Write([]byte(`{"Config":{"Env":["TOKEN=swordfish"]},` +
				`"ContainerConfig":{"Env":["TOKEN=swordfish"],"Cmd":["#(nop) ENV TOKEN=swordfish"]}}`))
		}
		return isInspect
	})

	board.Call("GET /v1.41/containers/db/json").Is(200).Has("Name", "/db").Has("State.Error", "").
		Has("Config.Env.0", "PASSWORD=").Has("Config.Env.1", "EMPTY").
		Has("HostConfig.LogConfig.Config", `{"splunk-token":""}`).
		Has("HostConfig.Mounts.0.VolumeOptions.DriverConfig.Options", `{"o":""}`)
	board.Call("GET /images/busybox/json").Is(200).Has("Config.Env.0", "TOKEN=")
	board.Call("GET /volumes/share").Is(200).Has("Options", `{"o":""}`)
	board.Call("GET /containers/absent/json").Refuses(404, "No such container")
	board.Call("GET /containers/db/logs?stdout=1&details=1").Refuses(403, "--details")

	for _, path := range []string{"/containers/db/json", "/images/busybox/json", "/volumes", "/volumes/share"} {
		equal(t, "the operator's seeing the secret in "+path, strings.Contains(c.Call("GET %s", path).Body, secret), true)
	}
	for _, path := range []string{
		"/containers/db/json", "/containers/json?all=1", "/images/json", "/images/busybox/json", "/images/busybox/history",
		"/volumes", "/volumes/share", "/volumes/own", "/system/df", "/info", "/metrics", "/events?since=1&until=2",
		"/shoal/v1/status", "/shoal/v1/store", "/shoal/v1/containers?search=db",
		"/shoal/v1/containers/db", "/shoal/v1/containers/db/explain",
	} {
		if body := board.Call("GET %s", path).Body; strings.Contains(body, secret) {
			t.Errorf("%s shows the secret: %s", path, body)
		}
	}
}

func TestReadOnlyContextSeesNoOptionsInWhyANodeFails(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	board := c.NewContext("board", "--read-only")
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.HasSuffix(r.URL.Path, "/start") || strings.HasSuffix(r.URL.Path, "/logs")
		if fails {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusInternalServerError)
			const refusal = `{"message":"failed to mount local volume: mount \"//nas\", data: ` +
				`pass=swordfish: input/output error"}`
			_, _ = w.Write([]byte(refusal))
		}
		return fails
	})
	for _, name := range []string{"db", "cache"} { // one failure may be the container's own
		c.Call("POST /containers/%s/start", c.Create("--name %s", name)).Is(500)
	}

	for _, path := range []string{"/info", "/shoal/v1/status", "/containers/db/logs?stdout=1"} {
		mentions(t, "what the operator sees", c.Call("GET %s", path).Body, "swordfish")
		body := board.Call("GET %s", path).Body
		if strings.Contains(body, "swordfish") || !strings.Contains(body, "failed to mount") || !json.Valid([]byte(body)) {
			t.Errorf("%s shows %s", path, body)
		}
	}
}
