package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const createWithSubnet = `POST /networks/create {"Name":%q,"IPAM":{"Config":[{"Subnet":%q}]}}`

func subnetOf(c *rig.Cluster, network string) string {
	return c.Call("GET /networks/%s", network).Is(200).Get("IPAM.Config.0.Subnet")
}

// nextSubnet creates a network, and returns the subnet that it gets.
func nextSubnet(c *rig.Cluster, name string) string {
	c.Call(`POST /networks/create {"Name":%q}`, name).Is(201)
	return subnetOf(c, name)
}

// visit moves a network to a node, and leaves it unused.
func visit(c *rig.Cluster, network, node string) {
	c.Remove(c.Run("--network %s -e constraint:node==%s", network, node))
}

func TestNetworkLooksTheSameAfterEachMove(t *testing.T) {
	t.Parallel()
	const looks = "[Created,IPAM,Labels]"
	c := rig.NewCluster(t, 3)
	c.Call(`POST /networks/create {"Name":"net","EnableIPv6":true}`).Is(201)
	want := c.Call("GET /networks/net").Has("IPAM.Config.0", `{"Subnet":"10.48.0.0/22","Gateway":"10.48.0.1"}`).
		Has(`IPAM.Config.#(Subnet%"fd*/64")#|#`, "1").Get(looks)
	for _, node := range []string{"n2", "n3", "n1"} {
		visit(c, "net", node)
		c.Call("GET /networks/net").Has(looks, want)
		c.Call("GET /networks%s", filtered("name=net")).Has("0."+looks, want)
		restartWith(c, 3)
	}
}

func TestPruneCountsANetworksAgeFromItsCreate(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	for _, name := range []string{"old", "used", "young"} {
		c.Call(`POST /networks/create {"Name":%q,"Labels":{"a":"b"}}`, name).Is(201)
	}
	created, err := time.Parse(time.RFC3339Nano, c.Call("GET /networks/used").Get("Created"))
	rig.Check(t, err)
	until := fmt.Sprintf("until=%d.%09d", created.Unix(), created.Nanosecond())
	for _, name := range []string{"old", "used", "young"} {
		visit(c, name, "n1")
		visit(c, name, "n2")
	}
	c.Run("--network used")
	for _, other := range []string{"label=c", "label!=a", "node=n1"} {
		c.Call("POST /networks/prune%s", filtered(until, other)).Is(200)
	}
	c.Call("POST /networks/prune%s", filtered(until)).Is(200).Has("NetworksDeleted", `["old"]`)
	equal(t, "the list", networkList(c, "type=custom"), "used young")
}

func TestConcurrentCreatesShareOutThePool(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3, "--subnet-pool", "10.9.0.0/18")
	create := func(i int) rig.Answer { return c.Call(`POST /networks/create {"Name":"net%d"}`, i) }
	equal(t, "statuses", statuses(rig.AtOnce(20, create)), map[int]int{201: 16, 400: 4})
	c.Call("GET /networks%s", filtered("type=custom")).Has("#", "16")
	for i := range 16 {
		c.Call("GET /networks").Has(fmt.Sprintf(`#(IPAM.Config.0.Subnet=="10.9.%d.0/22")#|#`, 4*i), "1")
	}
	create(20).Refuses(400, "fully subnetted", "10.9.0.0/18", "--subnet-pool")
	awaitFinding(t, c.Manager, "subnet-pool", "0 of its 16", "--subnet-pool")

	c.Call(createWithSubnet, "own", "10.10.0.0/24").Is(201)
	c.Call("POST /networks/prune").Is(200)
	equal(t, "after a prune", nextSubnet(c, "again"), "10.9.0.0/22")
	c.Call(createWithSubnet, "other", "10.10.0.0/24").Is(201)
}

func TestSubnetsOfNodesThatAreAwayStayTaken(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Call(createWithSubnet, "n2/fixed", "10.48.1.0/24").Is(201)
	equal(t, "the first subnet", nextSubnet(c, "first"), "10.48.4.0/22")
	visit(c, "first", "n2")
	c.Engines[1].StopListening()
	restartWith(c, 1)
	equal(t, "the second subnet", nextSubnet(c, "second"), "10.48.8.0/22")

	c.Stop()
	rig.Check(t, os.RemoveAll(filepath.Join(c.Dir, "views"))) // Only the store is left to tell.
	c.Start()
	c.AwaitHealthy(1)
	c.Call(createWithSubnet, "own", "10.48.5.0/24").Refuses(403, "Pool overlaps", "network first")
}

func TestShoalChoosesOnlyWhatARequestLeavesOpen(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for i, tc := range []struct{ request, want string }{
		{`"IPAM":{"Config":[{"Subnet":"10.1.0.0/24"}]}`, `[{"Subnet":"10.1.0.0/24"}]`},
		{`"IPAM":{"Driver":"plugin"}`, ""},
		{`"Driver":"macvlan"`, ""},
		{`"EnableIPv4":false`, ""},
		{`"Options":{"com.docker.network.enable_ipv4":"false"}`, ""},
		{`"Options":{"com.docker.network.bridge.gateway_mode_ipv4":"isolated"}`, `[{"Subnet":"10.48.0.0/22"}]`},
		{
			`"EnableIPv6":true,"ipam":{"config":[{"Subnet":"fd00::/64"}]}`,
			`[{"Subnet":"fd00::/64"},{"Subnet":"10.48.4.0/22","Gateway":"10.48.4.1"}]`,
		},
	} {
		c.Call(`POST /networks/create {"Name":"net%d",%s}`, i, tc.request).Is(201)
		c.Call("GET /networks/net%d", i).Has("IPAM.Config", tc.want)
	}
}

func TestCreateOvertakenOnTheEngineTakesTheNextSubnet(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Engines[0].Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/networks/create") {
			c.Engines[0].Intercept(nil)
			c.Engines[0].Direct().Call(createWithSubnet, "direct", "10.48.0.0/24")
		}
		return false
	})
	equal(t, "the subnet", nextSubnet(c, "net"), "10.48.4.0/22")
}

func TestSubnetsKeepClearOfRoutes(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	c := rig.NewGossipCluster(t, 1)
	equal(t, "the first subnet", nextSubnet(c, "early"), "10.48.0.0/22")
	c.Call(createWithSubnet, "own", "10.48.4.0/24").Is(201)
	late := rig.NewAgent(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "late"}))
	late.Host.SetRoutes("0.0.0.0/0", "10.48.0.0/20")
	late.Start()
	c.AwaitHealthy(2)

	equal(t, "the next subnet", nextSubnet(c, "next"), "10.48.16.0/22")
	visit(c, "next", "late")
	visit(c, "own", "late")
	c.TryCreate("--network early -e constraint:node==late").Refuses(503, "could not have network early")
	c.Call(`POST /networks/early/connect {"Container":%q}`, c.Create("-e constraint:node==late")).
		Refuses(400, "has a route into the subnet", "network early")
	awaitFinding(t, c.Manager, "subnet-pool", "late", "network early")
	for _, path := range []string{"/info", "/nodes"} {
		equal(t, "the label in "+path, strings.Contains(c.Call("GET %s", path).Is(200).Body, "shoal.routes"), false)
	}

	late.Host.SetRoutes("10.0.0.0/8")
	awaitFinding(t, c.Manager, "subnet-pool", "0 of its 1024", "routes of late")
	equal(t, "a spare subnet", nextSubnet(c, "spare"), "172.24.0.0/22")
	equal(t, "the next spare subnet", nextSubnet(c, "spare-2"), "172.24.4.0/22")
	visit(c, "spare", "late")
	c.Call("GET /networks/spare").Has("IPAM.Config.0.[Subnet,Gateway]", `["172.24.0.0/22","172.24.0.1"]`)

	late.Host.SetRoutes("10.0.0.0/8", "172.16.0.0/12")
	awaitFinding(t, c.Manager, "subnet-pool", "late", "spare")
	equal(t, "a subnet from a simulated engine, which chooses none", nextSubnet(c, "by-its-engine"), "")
}

func TestDoctorSaysThatAnEnginesPoolsAreNotUsed(t *testing.T) {
	t.Parallel()
	e := rig.NewEngine(t, simengine.Options{Name: "n1"})
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/info") {
			return false
		}
		fmt.Fprint(w, `{"Name":"n1","NCPU":1,"OSType":"linux","DefaultAddressPools":[{"Base":"10.5.0.0/16","Size":24}]}`)
		return true
	})
	awaitFinding(t, rig.Manage(t, []*rig.Engine{e}).Manager, "subnet-pool", "default-address-pools is set on n1")
}

func TestUpgradedNetworkKeepsItsSubnetWhereThatIsFree(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	const chosen = `[{"Subnet":"172.18.0.0/16","Gateway":"172.18.0.1"}]`
	engines := rig.NewEngines(t, 3, simengine.Options{})
	c := &rig.Cluster{Manager: rig.NewManager(t, rig.NodesURL(engines...)), Engines: engines}
	c.Release = rig.BuildRelease(t, firstRelease)
	c.Start()
	c.AwaitHealthy(3)
	engines[0].Intercept(func(_ http.ResponseWriter, r *http.Request) bool { // A simulated engine chooses no subnet.
		if strings.HasSuffix(r.URL.Path, "/networks/create") {
			r.Body = io.NopCloser(strings.NewReader(`{"Name":"net","IPAM":{"Config":` + chosen + `}}`))
		}
		return false
	})
	c.Call(`POST /networks/create {"Name":"net"}`).Is(201)
	c.Stop()
	c.Release = nil
	c.Start()
	c.AwaitHealthy(3)

	visit(c, "net", "n2")
	c.Call("GET /networks/net").Has("IPAM.Config", chosen)
	c.Call(createWithSubnet, "n3/taken", "172.18.0.0/16").Is(201)
	visit(c, "net", "n3")
	equal(t, "nodes with the network", nodesWithNetwork(c, "net"), "n3")
}
