package e2e

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func testNetworkRoutes(t *testing.T, c *cluster) {
	const (
		network = "[Name,Id,Driver,Scope,Internal,Labels,Containers.@values.#.Name]"
		user    = `{"Container":"@user"}`
	)
	c.client(t).answersAsAnEngine(c.Hosts[1], []probe{
		{`POST /networks/create {"Name":"@a","Internal":true,"Labels":{"@l":"1"}}`, "@this"},
		{`POST /networks/create {"Name":"@a"}`, ""},
		{`POST /networks/create {"Name":"@b"}`, "Id"},
		{`GET /networks/@a`, network},
		{`GET /networks/@c`, ""},
		{`GET /networks/host`, "[Name,Driver]"},
		{`GET /networks<"type":["builtin"]>`, "#"},
		{`GET /networks<"name":["@a"],"type":["custom"],"scope":["local"]>`, "#." + network},
		{`GET /networks/<"label":["@l=1"],"driver":["bridge"],"dangling":["true"]>`, "#.Name"},
		{`GET /networks<"name":["@c"]>`, "@this"},
		{`GET /networks<"colour":["red"]>`, ""},
		{`GET /networks<"dangling":["maybe"]>`, ""},

		{
			`POST /containers/create?name=@user {"Image":"busybox","Cmd":["sleep","300"],"Env":["constraint:node==node-2"]}`,
			"Warnings",
		},
		{`POST /networks/@c/connect ` + user, ""},
		{`POST /containers/@user/start`, ""},
		{`POST /networks/@c/disconnect {"Container":"@user","Force":true}`, ""},
		{`POST /containers/@user/start`, ""},
		{`POST /networks/@a/connect {"Container":"@user","EndpointConfig":{"Aliases":["db"]}}`, ""},
		{`POST /networks/@a/connect ` + user, ""},
		{`POST /networks/@c/connect ` + user, ""},
		{`POST /networks/@a/connect {"Container":"@nobody"}`, ""},
		{`POST /networks/@b/disconnect ` + user, ""},
		{`POST /networks/@c/disconnect ` + user, ""},
		{`GET /networks/@a`, network},
		{`DELETE /networks/@a`, ""},
		{`POST /networks/prune<"label":["@l"]>`, "NetworksDeleted"},
		{`POST /networks/@a/disconnect ` + user, ""},
		{`DELETE /containers/@user?force=1`, ""},

		{`POST /networks/@a/disconnect {"Container":"@gone","Force":true}`, ""},
		{`POST /networks/prune<"colour":["red"]>`, ""},
		{`POST /networks/prune<"label":["@l"],"until":["1h"]>`, "NetworksDeleted"},
		{`POST /networks/prune<"label":["@l"]>`, "NetworksDeleted"},
		{`DELETE /networks/@a`, ""},
		{`DELETE /networks/@b`, ""},
	})
}

func TestPredefinedNetworksStay(t *testing.T) {
	d := sharedCluster(t).client(t)
	equal(t, "the list", lines(d.run("network", "ls", "--filter=type=builtin", "--format={{.Name}}")),
		[]string{"bridge", "host", "none"})
	contains(t, d.refused("network", "rm", "bridge"), "pre-defined network")
	contains(t, d.refused("network", "create", "host"), "host")
}

func TestNetworksFollowTheirContainer(t *testing.T) {
	const mac = "02:00:00:00:00:42"
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		front, back := d.run("network", "create", d.name("front")), d.run("network", "create", d.name("back"))
		server := d.idle(on(h), "--network=name="+front+",mac-address="+mac, "--network=name="+d.name("back")+",alias=db")

		contains(t, d.run("exec", server, "ip", "link"), mac)
		equal(t, "IDs in inspect", d.inspect(server, "{{range .NetworkSettings.Networks}}{{.NetworkID}} {{end}}"),
			back+" "+front)
		equal(t, "users", d.ps("{{.ID}}", "--no-trunc", "--filter=network="+front), []string{server})
		d.run("run", "--rm", "--network", back, busybox, "ping", "-c1", "db")
		listed := lines(d.run("network", "ls", "--quiet", "--no-trunc", "--filter=name="+d.label))
		equal(t, "IDs in the list", listed, []string{back, front})

		d.run("rm", "--force", server)
		d.run(slices.Concat([]string{"network", "rm"}, listed)...)
		equal(t, "left on the engine", d.direct(h).run("network", "ls", "--quiet", "--filter=name="+d.label), "")
	})
}
