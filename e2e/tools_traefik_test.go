package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func traefikJob(j *job) {
	d := j.d
	d.buildWith("traefik", map[string]string{"/bin/traefik": lab.Tool("suite/bin/traefik")}, `ENTRYPOINT ["traefik"]`)
	app := func(name string, flags ...string) {
		d.run(append(append([]string{
			"run", "--detach", "--name", name, "--env=SAY=" + name, "--label=traefik.enable=true",
			fmt.Sprintf("--label=traefik.http.routers.%s.rule=Host(`%[1]s`)", name),
		}, flags...), "app")...)
	}
	// Each is the first on its node's bridge, so on a cluster all three have one address.
	for _, zone := range zones {
		app("bridge-"+zone, "--env=constraint:zone=="+zone)
	}

	// The first proxy runs on the machine of zone a, outside any container.
	settings := []string{
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--entryPoints.web.address=:8000",
		"--providers.docker.exposedByDefault=false", "--providers.docker.network=proxy",
		"--providers.providersThrottleDuration=100ms", "--serversTransport.forwardingTimeouts.dialTimeout=1s",
	}
	traefik, err := j.Hosts[0].Start("traefik", lab.Tool("suite/bin/traefik"),
		append(settings, "--providers.docker.endpoint="+j.hostEndpoint)...)
	check(j.t, err)
	j.t.Cleanup(traefik.Kill)
	outside := proxy{j.t, j.Hosts[0].Machine, "8000"}

	// The others have the socket: one as Traefik's manual has it, and one as Shoal's advises.
	d.run("network", "create", "proxy")
	var proxies []proxy
	for port, label := range map[string]string{"8001": "as=usual", "8002": "shoal.socket=read-only"} {
		id := d.run(append([]string{
			"run", "--detach", "--label", label, "--env=constraint:zone==a", "--publish", port + ":8000",
			"--network=proxy", "--volume=/var/run/docker.sock:/var/run/docker.sock:ro", "traefik",
		}, settings...)...)
		d.run("network", "connect", "bridge", id)
		proxies = append(proxies, proxy{j.t, j.desk, port})
	}
	served := func(names ...string) {
		for _, name := range names {
			for _, p := range proxies {
				await.NoError(j.t, func() error { return p.ask(name) })
			}
			j.note("served", name)
		}
	}
	served("bridge-a")
	await.NoError(j.t, func() error { return outside.ask("bridge-a") })

	// Where a network does not span the nodes, its containers go to the proxy's.
	for _, zone := range zones {
		if j.spans {
			app("app-"+zone, "--network=proxy", "--env=constraint:zone=="+zone)
			j.expectIn(zone, "app-"+zone)
		} else {
			app("app-"+zone, "--network=proxy")
		}
	}
	served("app-a", "app-b", "app-c")
	compose := func(project string, args ...string) {
		d.run(append([]string{"compose", "--file", filepath.Join(j.dir, "compose.yaml"), "-p", project}, args...)...)
	}
	compose("blog", "up", "--detach")
	compose("shop", "up", "--detach", "--scale=web=2")
	served("blog", "shop")

	// The proxies have known these from their start. On a cluster they are out of reach, on other nodes' bridges.
	for _, name := range []string{"bridge-b", "bridge-c"} {
		for _, p := range append(proxies, outside) {
			equal(j.t, name+" is served at "+p.port, p.ask(name) == nil, j.manager == nil)
		}
	}

	d.run("stop", "app-c")
	for _, p := range proxies {
		await.Equal(j.t, "a stopped app", "404 Not Found", func() string { return fmt.Sprint(p.ask("app-c")) })
	}
	d.run("start", "app-c")
	served("app-c")

	compose("blog", "down")
	compose("shop", "down")
	d.run(append([]string{"rm", "--force"}, d.ps("{{.ID}}")...)...)
	d.run("network", "rm", "proxy")
}

// A proxy is a Traefik that answers on the loopback of a machine.
type proxy struct {
	t    *testing.T
	from *lab.Machine
	port string
}

// ask says why the proxy does not serve an app now, if it does not. Another app's page ends the test.
func (p proxy) ask(app string) error {
	p.t.Helper()
	req, err := http.NewRequest(http.MethodGet, "http://127.0.0.1:"+p.port, nil)
	check(p.t, err)
	req.Host = app
	resp, err := webClient(p.from).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	page, err := io.ReadAll(resp.Body)
	if err == nil && strings.TrimSpace(string(page)) != app {
		p.t.Fatalf("asked for %s, the proxy at %s served %q", app, p.port, page)
	}
	return err
}
