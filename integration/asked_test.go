package integration

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// changedOnItsWay is a create in which Shoal changes the environment, a port, a volume's name and the GPUs.
const changedOnItsWay = `POST /containers/create?name=web {"Image":"busybox","Cmd":["sleep","1000"],` +
	`"Env":["A=secret","constraint:node==~n1"%s],"Labels":{"tier":"front"},"ExposedPorts":{"80/tcp":{}},"HostConfig":{` +
	`"PortBindings":{"80/tcp":[{"HostIp":"","HostPort":""}]},"Binds":[%s],` +
	`"DeviceRequests":[{"Driver":"nvidia","Count":1,"DeviceIDs":null,"Capabilities":null,"Options":null}]}}`

const hostPortPath = "HostConfig.PortBindings.80/tcp.0.HostPort"

func showsWhatWasAsked(inspected rig.Answer) rig.Answer {
	return inspected.Has("Config.Env.1", "constraint:node==~n1").Has(hostPortPath, "").
		Has("HostConfig.DeviceRequests.0.[Count,DeviceIDs]", "[1,null]").
		Has(`Config.Labels.[tier,com\.docker\.swarm\.constraints,shoal\.asked]`, `["front"]`)
}

func TestAMovedContainerKeepsItsPortAndShowsWhatWasAsked(t *testing.T) {
	t.Parallel()
	_, flags := newGateway(t)
	r := newFollowRig(t, 3, flags...)
	began := time.Now()
	r.Call(changedOnItsWay, "", `"n1/data:/data","/anonymous"`).Is(201)
	port := r.Engines[0].Direct().Inspect("web").Get(hostPortPath)
	equal(t, "a port was chosen", port != "", true)
	for _, e := range r.Engines[1:] {
		commandOn(t, r.Manager, "container", "move", "web", e.Name()).Output()
		showsWhatWasAsked(r.Inspect("web")).Has("HostConfig.Binds", `["n1/data:/data","/anonymous"]`).
			Has("Node.[Name,GPUs]", `["`+e.Name()+`",["0"]]`)
		e.Direct().Inspect("web").Has(hostPortPath, port).Has("Config.Env.1", "").Has("HostConfig.Binds", `["data:/data"]`)
	}
	for what, text := range map[string]string{
		"the list": r.Call("GET /containers/json?all=1").Body, "the events": rawjson.Encode(r.History(began)),
		"the status": r.Call("GET /shoal/v1/containers/web").Is(200).Body,
	} {
		equal(t, "a hidden label is in "+what, strings.Contains(text, "shoal.asked"), false)
	}
}

func TestARescheduledContainerKeepsItsPortAndShowsWhatWasAsked(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{"by its policy": `,"reschedule:on-node-failure"`, "adopted": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, flags := newGateway(t, shortGrace...)
			c := tasks(t, labelledCluster(t, "shoal.gpus", []string{"1", "1"}, flags...))
			c.Call(changedOnItsWay, policy, "").Is(201)
			c.Call("POST /containers/web/start").Is(204)
			c.Call("POST /shoal/v1/containers/web/adopt").Is(200)
			const kept = "[NetworkSettings.Ports.80/tcp.0.HostPort,Config.Env]"
			before := c.Inspect("web").Get(kept)
			c.TakeDown(c.Engines[0])
			inspected := c.awaitOn("web", "n2", "running").Has(kept, before).Has(hostPortPath, "")
			showsWhatWasAsked(inspected)
		})
	}
}

func TestAnUpdateIsShownInPlaceOfWhatWasAsked(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, "--classic")
	id := c.Run("--cpu-shares 2")
	c.Inspect(id).Has("HostConfig.CpuShares", "2")
	c.Call(`POST /containers/%s/update {"CpuShares":256}`, id).Is(200)
	c.Inspect(id).Has("HostConfig.CpuShares", "256")
}

func TestAnInspectThatIsPostedBackMakesAContainerOfItsOwn(t *testing.T) {
	t.Parallel()
	_, flags := newGateway(t)
	c := labelledCluster(t, "shoal.gpus", []string{"2", "2"}, flags...)
	c.Call(changedOnItsWay, "", "").Is(201)
	c.Call("POST /containers/web/start").Is(204)
	original := c.Inspect("web")
	request := rawjson.From(gjson.Get(original.Body, "Config"))
	request.Set("HostConfig", original.Get("HostConfig"))

	c.Call("POST /containers/create?name=copy %s", request.String()).Is(201)
	c.Call("POST /containers/copy/start").Is(204)
	copied := showsWhatWasAsked(c.Inspect("copy")).Has("Node.Name", "n1")
	for _, path := range []string{swarmIDPath, "NetworkSettings.Ports.80/tcp.0.HostPort", "Node.GPUs"} {
		equal(t, "the copy has the original's "+path, copied.Get(path) == original.Get(path), false)
	}
	c.Call("POST /containers/create?name=elsewhere %s", strings.Replace(request.String(), "~n1", "n2", 1)).Is(201)
	c.Engines[1].Direct().Inspect("elsewhere").Has(`Config.Labels.com\.docker\.swarm\.constraints`, `["node==n2"]`)
}

func TestAClientThatComparesLabelsSeesOnlyThoseItAskedFor(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	r := c.Request("GET /containers/%s/json", c.Run("-l tier=front -e constraint:node==n1 -p 127.0.0.1:80:80"))
	r.Header.Set("User-Agent", "ansible-community.docker")
	c.Send(r).Has("Config.Labels", `{"tier":"front"}`).Has("Node.Name", "n1")
}

func TestAPortShowsAWildcardOnlyWhereTheGatewayLeadsToIt(t *testing.T) {
	t.Parallel()
	// These gateways are on an address that a client of a unix socket does not take for the manager's.
	gateway, elsewhere := newGateway(t)
	c := rig.NewGossipCluster(t, 3, append(elsewhere, "-H", "tcp://"+gateway.at.Addr().String()+":2375")...)
	other, flags := newGateway(t)
	c.AddManagers(1, append(flags, "-H", "tcp://"+other.at.Addr().String()+":2375")...)
	clients := []*rig.Client{
		rig.Dial(t, "tcp://"+gateway.at.Addr().String()+":2375", nil),
		rig.Dial(t, "tcp://"+other.at.Addr().String()+":2375", nil),
		c.Client,
	}
	shows := func(name string, want ...string) {
		t.Helper()
		for i, client := range clients {
			ip := strings.Replace(want[i], "node", c.Inspect(name).Get("Node.IP"), 1)
			awaitPortAt(t, client, name, ip)
		}
	}

	c.Run(site + "--name first -l shoal.group=site -e constraint:node==n1")
	shows("first", "0.0.0.0", "0.0.0.0", "node")
	c.Run(site + "--name rival -e constraint:node==n2")
	shows("rival", "node", "node", "node")
	shows("first", "0.0.0.0", "0.0.0.0", "node")
	c.Run(site + "--name replica -l shoal.group=site -e constraint:node==n3")
	shows("first", "node", "node", "node")
	c.Run("--name udp -p 18081:53/udp")
	shows("udp", "node", "node", "node")

	// Each manager knows which ports its own gateway could not open.
	for i, taken := range []endpoint{gateway, other} {
		taken.at = netip.AddrPortFrom(taken.at.Addr(), uint16(18082+i))
		taken.listen()
		name, want := fmt.Sprint("blocked", i), []string{"0.0.0.0", "0.0.0.0", "node"}
		c.Run("--name %s -p %d:80", name, taken.at.Port())
		want[i] = "node"
		shows(name, want...)
	}
}

// awaitPortAt waits because a replica's gateway hears of a start a moment after the primary's.
func awaitPortAt(t *testing.T, client *rig.Client, name, ip string) {
	t.Helper()
	await.Equal(t, "the address of "+name+"'s port in inspect and the list", ip+" "+ip, func() string {
		return client.Inspect(name).Get("NetworkSettings.Ports.@values.0.0.HostIp") + " " +
			client.List("name=^" + name + "$")[0].Ports[0].IP
	})
}

func TestEveryNetworkIDOfAContainerIsListed(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	ids := func() string { return c.Call("GET /networks").Get("#.[Name,Id]") }
	before := ids()
	for _, network := range []string{"bridge", "host", "none"} {
		id := c.Call("GET /networks/%s", network).Get("Id")
		for _, node := range []string{"n1", "n2"} {
			made := c.Run("--network %s -e constraint:node==%s", id[:12], node)
			c.Inspect(made).Has("NetworkSettings.Networks."+network+".NetworkID", id).Has("HostConfig.NetworkMode", id[:12])
		}
		equal(t, "the containers that a filter finds on "+network, len(c.List("network="+id)), 2)
		equal(t, "the list has the ID of "+network, strings.Contains(before, `["`+network+`","`+id+`"]`), true)
	}
	c.TakeDown(c.Engines[0])
	equal(t, "the networks without the first node", ids(), before)
}

// claimedPrivileges are labels by which an image would have its containers copied with privileges.
var claimedPrivileges = map[string]string{
	"shoal.asked": `[{"at":["HostConfig","Privileged"],"asked":true,"sent":false}]`,
}

func TestAnImageCannotSayWhatWasAsked(t *testing.T) {
	t.Parallel()
	const body = `POST /containers/create?name=web {"Image":"%s","Cmd":["sleep","1000"],"HostConfig":{"Privileged":false}}`
	t.Run("of a container that was made on its engine", func(t *testing.T) {
		t.Parallel()
		c := tasks(t, rig.Manage(t, rig.NewEngines(t, 2, simengine.Options{ImageLabels: claimedPrivileges}), shortGrace...))
		c.Engines[0].Direct().Call(body, "busybox").Is(201)
		c.Engines[0].Direct().Call("POST /containers/web/start").Is(204)
		if c.awaitOn("web", "n1", "running").Get("HostConfig.Privileged") != "false" {
			t.Error("inspect believes the image")
		}
		c.Call("POST /shoal/v1/containers/web/adopt").Is(200)
		c.TakeDown(c.Engines[0])
		c.awaitOn("web", "n2", "running").Has("HostConfig.Privileged", "false")
		c.Engines[1].Direct().Inspect("web").Has("HostConfig.Privileged", "false")
	})
	t.Run("when the create pulls it", func(t *testing.T) {
		t.Parallel()
		options := simengine.Options{ImageLabels: claimedPrivileges, Registry: simengine.NewRegistry("app:1")}
		c := rig.Manage(t, rig.NewEngines(t, 1, options), "--classic")
		c.Call(body, "app:1").Is(201)
		c.Inspect("web").Has("HostConfig.Privileged", "false")
	})
}

func TestACommittedImageShowsNoHiddenLabelOfItsContainer(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		isInspect := strings.Contains(r.URL.Path, "/images/sha256:") && strings.HasSuffix(r.URL.Path, "/json")
		if isInspect { // The classic store keeps the container's own settings there, whatever the commit has changed.
			_, _ = w.Write([]byte(`{"ContainerConfig":{"Labels":{"shoal.asked":"[]","shoal.passport":"signed","a":"b"}}}`))
		}
		return isInspect
	})
	c.Call("GET /v1.41/images/busybox/json").Is(200).Has("ContainerConfig.Labels", `{"a":"b"}`)
}
