package integration

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestListFilters(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 3, simengine.Options{})
	engines[1].PreloadImages("postgres:17")
	back := engines[1].Direct().Call(`POST /networks/create {"Name":"back"}`).Is(201).Get("Id")
	c := rig.Manage(t, engines)

	web := c.Run("--name web -e constraint:node==n1 -l app=shop -l tier=front -p 8080:80")
	db := engines[1].Direct().Run("--name db -l app=shop -v data:/var/db -p 5432 --network back postgres:17")
	c.Run("--name job -e constraint:node==n3 -l app=batch busybox sh -c 'exit 3'")
	c.Create("--name idle -e constraint:node==n1")
	c.Run("--name frozen -e constraint:node==n3")
	c.Call("POST /containers/frozen/pause").Is(204)
	rig.Check(t, engines[0].SetHealth("web", container.Healthy))
	await.Equal(t, "what the engines have told", "db job web", func() string {
		return c.Names("name=db") + " " + c.Names("status=exited") + " " + c.Names("health=healthy")
	})

	for filter, want := range map[string]string{
		"":                                      "frozen idle job db web",
		"name=b$":                               "job db web",
		"name=^/web$ name=idle":                 "idle web",
		"id=" + web[:12] + " id=" + db:          "db web",
		"label=app":                             "job db web",
		"label=app=shop":                        "db web",
		"label=app=shop label=tier":             "web",
		"label=shoal.node=n2":                   "db",
		"status=running":                        "db web",
		"status=created status=paused":          "frozen idle",
		"exited=3":                              "job",
		"exited=0":                              "",
		"health=none":                           "frozen idle job db",
		"ancestor=postgres:17":                  "db",
		"ancestor=busybox":                      "frozen idle job web",
		"ancestor=absent":                       "",
		"before=job":                            "db web",
		"since=job":                             "frozen idle",
		"volume=data":                           "db",
		"volume=/var/db":                        "db",
		"network=back":                          "db",
		"network=" + back[:12]:                  "db",
		"publish=8080":                          "web",
		"publish=8000-9000/udp":                 "",
		"expose=5432/tcp":                       "db",
		"is-task=true":                          "",
		"node=n1 node=n2":                       "idle db web",
		"node=n1 status=running label=app=shop": "web",
	} {
		equal(t, "the list with "+filter, c.Names(strings.Fields(filter)...), want)
	}

	c.Call("GET /containers/json").Has("#.Names.0", `["/frozen","/db","/web"]`)
	c.Call("GET /containers/json?limit=2").Has("#.Names.0", `["/frozen","/idle"]`)
	c.Call("GET /containers/json?all=1&size=1").Has("#(SizeRootFs>0)#|#", "5")
	c.Call(`GET /containers/json?filters={"name":["web"]}`).Has("#.Names.0", `["/web"]`)
	c.Call(`GET /containers/json?filters={"colour":["red"]}`).Refuses(400, "invalid filter 'colour'")
	c.Call(`GET /containers/json?filters={"status":["asleep"]}`).Refuses(400, "invalid filter 'status=asleep'")
	c.Call(`GET /containers/json?filters={"before":["absent"]}`).Refuses(404, "absent")
}
