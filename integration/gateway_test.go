package integration

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

func TestGatewayPortIsOpenWhileItsContainerRuns(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	c := rig.NewCluster(t, 1, flags...)
	node := serveNames(t, c.Engines)[0]
	c.TryCreate(site+"--name web").Is(201).Has("Warnings.#", "0")
	equal(t, "once created", gate.answer(), "refused")
	for _, step := range [][2]string{{"start", "n1"}, {"stop", "refused"}, {"restart", "n1"}, {"restart", "n1"}} {
		c.Call("POST /containers/web/%s", step[0]).Is(204)
		equal(t, "after "+step[0], gate.answer(), step[1])
	}

	c.Stop()
	equal(t, "without the manager", gate.answer(), "refused")
	c.Start()
	await.Equal(t, "the answer after the manager's restart", "n1", gate.answer)

	rig.Check(t, c.Engines[0].Exit("web", 1))
	await.Equal(t, "the answer after an exit", "refused", gate.answer)
	c.Call("POST /containers/web/start").Is(204)
	rig.Check(t, node.Close())
	equal(t, "while nothing listens in the container", gate.answer(), "reset")
	c.Remove("web")
	equal(t, "after rm", gate.answer(), "refused")
}

func TestGatewayOfAReplicaIsNotBehind(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	c := rig.NewGossipCluster(t, 1, flags...)
	gates := map[*rig.Manager]endpoint{c.Manager: gate}
	for range 2 {
		gate, flags = newGateway(t)
		gates[c.AddManagers(1, flags...)[0]] = gate
	}
	siteAt(t, c.Agents[0].Gossip.Addr()).serve("n1")
	_, replicas := c.Roles()
	replica := replicas[0]
	replica.Run(site + "--name web")
	equal(t, "after run", gates[replica].answer(), "n1")
	for _, gate := range gates {
		await.Equal(t, "the answer at every manager", "n1", gate.answer)
	}

	c.Engines[0].DropEvents(true) // so that the replica must ask
	for _, step := range [][2]string{{"stop", "refused"}, {"start", "n1"}} {
		replica.Call("POST /v1.44/containers/web/%s", step[0]).Is(204)
		equal(t, "after "+step[0], gates[replica].answer(), step[1])
	}
}

func TestGatewayFollowsARescheduledContainer(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t, shortGrace...)
	c := tasks(t, rig.NewCluster(t, 2, flags...))
	serveNames(t, c.Engines)
	n1 := c.Engines[0]
	const chosen = "NetworkSettings.Ports.81/tcp.0.HostPort"
	before := c.Inspect(c.Run(movableOnN1 + site + "-p 81 --name web"))
	equal(t, "at first", gate.answer(), "n1")

	c.TakeDown(n1)
	c.awaitOn("web", "n2", "running").Has(chosen, before.Get(chosen))
	await.Equal(t, "the answer after the move", "n2", gate.answer)
	c.stall(n1, stopRoute, func() { c.BringBack(n1) })
	equal(t, "while the original still runs", gate.answers(), map[string]int{"n2": 6})
	n1.Resume()
}

func TestGatewayPassesHalfClosesAndResets(t *testing.T) {
	t.Parallel()
	for name, onLoopback := range map[string]bool{"to the node": false, "through its agent": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gate, flags := newGateway(t)
			c := rig.NewGossipCluster(t, 1, flags...)
			ip, publish := c.Agents[0].Gossip.Addr(), site
			if onLoopback {
				ip = rig.NewAddress(t).Addr()
				publish = fmt.Sprintf("-p %s:%d:80", ip, sitePort)
			}
			node := siteAt(t, ip).listen()
			c.Run("%s", publish)

			sendLast := func(from, to *net.TCPConn) {
				t.Helper()
				text := strings.Repeat("last words ", 100_000)
				go func() {
					_, _ = io.WriteString(from, text)
					_ = from.CloseWrite()
				}()
				got, err := io.ReadAll(to)
				rig.Check(t, err)
				equal(t, "all having arrived", string(got) == text, true)
			}
			client, server := gate.connect(node)
			sendLast(client, server)
			sendLast(server, client)
			client, server = gate.connect(node)
			sendLast(server, client)
			sendLast(client, server)

			client, server = gate.connect(node)
			tunnel.Abort(server)
			if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("after the server's reset the client read %v", err)
			}
		})
	}
}

func TestGatewayKeepsChosenPortsApart(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	engines := rig.NewEngines(t, 3, simengine.Options{})
	for _, e := range engines {
		e.Distort("GET /images/{name}/json", func(answer string) string {
			return strings.Replace(answer, `"Config":{`, `"Config":{"ExposedPorts":{"443/tcp":{}},`, 1)
		})
	}
	c := rig.Manage(t, engines, flags...)
	for range 6 { // a create that fails holds no port
		c.TryCreate("-p 18000-18005:81 -e constraint:node==none").Is(503)
	}
	created := rig.AtOnce(6, func(i int) rig.Answer {
		return c.TryCreate("-P -p 80 -p 18000-18005:81 -e constraint:node==n%d", 1+i%3)
	})
	for _, answer := range created {
		c.Call("POST /containers/%s/start", answer.Is(201).Get("Id")).Is(204)
	}
	ports := map[uint16]bool{}
	for _, entry := range c.List() {
		for _, port := range entry.Ports {
			ports[port.PublicPort] = true
			equal(t, "a port with no server behind it",
				endpoint{t, netip.AddrPortFrom(gate.at.Addr(), port.PublicPort)}.answer(), "reset")
			equal(t, "a port's being in the range", port.PublicPort <= 18005, port.PrivatePort == 81)
		}
	}
	equal(t, "different ports", len(ports), 18)
}

func TestGatewayGoesRoundTheHealthy(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t, shortGrace...)
	c := tasks(t, rig.NewCluster(t, 3, flags...))
	nodes := serveNames(t, c.Engines)
	for _, e := range c.Engines {
		c.Run(site+"--name on-%[1]s -e constraint:node==%[1]s", e.Name())
	}
	awaitAnswers := func(want map[string]int) {
		t.Helper()
		await.Equal(t, "the difference in answers", "", func() string { return cmp.Diff(want, gate.answers()) })
	}
	equal(t, "answers", gate.answers(), map[string]int{"n1": 2, "n2": 2, "n3": 2})

	rig.Check(t, c.Engines[0].SetHealth("on-n1", container.Unhealthy))
	awaitAnswers(map[string]int{"n2": 3, "n3": 3})
	rig.Check(t, nodes[1].Close())
	equal(t, "answers while one refuses", gate.answers(), map[string]int{"n3": 6})
	c.TakeDown(c.Engines[1])
	c.TakeDown(c.Engines[2])
	equal(t, "answers for want of a better", gate.answers(), map[string]int{"n1": 6})
	c.BringBack(c.Engines[2])
	awaitAnswers(map[string]int{"n3": 6})
}

func TestGatewayLeavesPortsToItsOwnEngine(t *testing.T) {
	t.Parallel()
	own := rig.NewEngine(t, simengine.Options{Name: "own"})
	gate, flags := newGateway(t, "--engine", own.URL())
	m := rig.NewManager(t, flags...)
	url := m.JoinURL()
	m.Start()
	agent := rig.Join(t, url, rig.NewEngine(t, simengine.Options{Name: "other"}))
	m.AwaitHealthy(2)
	siteAt(t, agent.Gossip.Addr()).serve("other")
	own.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "start") {
			equal(t, "the port as the engine comes to open it", gate.answer(), "refused")
		}
		return false
	})
	m.Run(site + "--name far -e constraint:node==other")
	equal(t, "at first", gate.answer(), "other")

	m.Run(site + "--name near -e constraint:node==own") // a replica, so the port stays with the service
	for _, call := range []string{"start", "restart"} {
		equal(t, "while the own engine has the port", gate.answer(), "refused")
		m.Call("POST /containers/near/stop").Is(204)
		equal(t, "while that replica is stopped", gate.answer(), "other")
		m.Call("POST /containers/near/%s", call).Is(204)
	}
	m.Remove("far")
	mentions(t, "the warning", m.TryCreate(site+"--name far -e constraint:node==other").Is(201).Get("Warnings.0"),
		"own engine has the port")
	m.Call("POST /containers/far/start").Is(204)
	m.Remove("near")
	equal(t, "once it is removed", gate.answer(), "other")
}

func TestGatewayWaitsForItsOwnEngine(t *testing.T) {
	t.Parallel()
	own := rig.NewEngine(t, simengine.Options{Name: "own"})
	gate, flags := newGateway(t, "--engine", own.URL())
	m := rig.NewManager(t, flags...)
	url := m.JoinURL()
	own.StopListening()
	m.Start()
	agent := rig.Join(t, url, rig.NewEngine(t, simengine.Options{Name: "other"}))
	m.AwaitHealthy(1)
	siteAt(t, agent.Gossip.Addr()).serve("other")
	mentions(t, "the warning", m.TryCreate(site+"--name far").Is(201).Get("Warnings.0"), "own engine has yet to be read")
	m.Call("POST /containers/far/start").Is(204)
	equal(t, "while the own engine is unread", gate.answer(), "refused")

	own.Listen()
	m.AwaitHealthy(2)
	await.Equal(t, "the answer once it is read", "other", gate.answer)
}

func TestGatewayClosesThePortOfALostNode(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t, shortGrace...)
	c := tasks(t, rig.NewCluster(t, 1, flags...))
	serveNames(t, c.Engines)
	c.Run(site + "--name web")
	c.TakeDown(c.Engines[0])
	await.Equal(t, "the answer without the node", "refused", gate.answer)
	c.BringBack(c.Engines[0])
	await.Equal(t, "the answer once it is back", "n1", gate.answer)
}

func TestGatewayDialsOnlyTheNodesOwnAddress(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	c := rig.NewCluster(t, 1, flags...)
	serveNames(t, c.Engines)
	for i, ip := range []string{"192.0.2.1", rig.NewAddress(t).Addr().String()} {
		warning := fmt.Sprintf("The gateway does not forward to %s:%d", ip, sitePort)
		mentions(t, "the warning",
			c.TryCreate("--name web%d -p %s:%d:80", i, ip, sitePort).Is(201).Get("Warnings.0"), warning)
		c.Call("POST /containers/web%d/start", i).Is(204)
		c.AwaitLog(warning)
		rig.Check(t, gate.listen().Close()) // the port is free, which is seen without having anything dialled
		c.Remove(fmt.Sprint("web", i))
	}
	c.Run("-p %s:%d:80", c.Engines[0].Addr.Addr(), sitePort)
	equal(t, "the answer of a port on the node's address", gate.answer(), "n1")
}

func TestGatewayWarnsOfATakenPortAndOpensItLater(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	c := rig.NewCluster(t, 1, flags...)
	serveNames(t, c.Engines)
	stranger := gate.serve("stranger")
	warning := fmt.Sprintf("The gateway cannot open %s (address already in use)", gate.at)
	mentions(t, "the warning", c.TryCreate(site+"--name web").Is(201).Get("Warnings.0"), warning)
	c.Call("POST /containers/web/start").Is(204)
	c.AwaitLog(warning)
	equal(t, "the answer", gate.answer(), "stranger")

	rig.Check(t, stranger.Close())
	await.Equal(t, "the answer once the port is free", "n1", gate.answer)
	equal(t, "warnings in the log", strings.Count(c.Log(), warning), 1)
}

func TestGatewayOffLeavesPortsAlone(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, "--gateway", "off")
	for _, e := range c.Engines {
		c.Inspect(c.Run("-p 80 -e constraint:node==%s", e.Name())).
			Has("HostConfig.PortBindings.80/tcp.0.HostPort", "").Has("NetworkSettings.Ports.80/tcp.0.HostPort", "32768")
	}
}

// It counts what the whole process holds, so it does not run beside others.
func TestGatewayLeavesNothingBehind(t *testing.T) {
	const slack = 10
	earlier := goleak.IgnoreCurrent()
	t.Run("connections", func(t *testing.T) {
		gate, flags := newGateway(t)
		c := rig.NewCluster(t, 1, flags...)
		node := siteAt(t, c.Engines[0].Addr.Addr()).listen()
		c.Run(site + "--name web")
		goroutines, files := runtime.NumGoroutine(), descriptors(t)
		for range 3 * slack {
			client, server := gate.connect(node)
			_, _ = client.Close(), server.Close()
			client, server = gate.connect(node)
			tunnel.Abort(client)
			_, _ = io.ReadAll(server)
			_ = server.Close()
			c.Call("POST /containers/web/restart").Is(204)
		}
		await.NoError(t, func() error {
			runtime.GC() // the pipes that splice uses are pooled
			if g, f := runtime.NumGoroutine(), descriptors(t); g > goroutines+slack || f > files+slack {
				return fmt.Errorf("goroutines went from %d to %d, and descriptors from %d to %d", goroutines, g, files, f)
			}
			return nil
		})

		client, server := gate.connect(node)
		_, _ = server.Write([]byte{1})
		_, err := client.Read(make([]byte, 1))
		rig.Check(t, err)
		c.Stop()
		if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("a stream that the manager's end cut short ends with %v", err)
		}
	})
	await.NoError(t, func() error { return goleak.Find(earlier) })
}
