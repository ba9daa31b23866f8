package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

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

	// One proxy is as Traefik's manual has it, and the other as Shoal's advises.
	d.run("network", "create", "proxy")
	proxies := map[string]string{"8000": "--label=as=usual", "8001": "--label=shoal.socket=read-only"}
	for port, label := range proxies {
		d.run("run", "--detach", "--name=traefik-"+port, label, "--env=constraint:zone==a", "--publish", port+":80",
			"--network=proxy", "--volume=/var/run/docker.sock:/var/run/docker.sock:ro", "traefik",
			"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--entryPoints.web.address=:80",
			"--providers.docker.exposedByDefault=false", "--providers.docker.network=proxy",
			"--providers.providersThrottleDuration=100ms", "--serversTransport.forwardingTimeouts.dialTimeout=1s")
		d.run("network", "connect", "bridge", "traefik-"+port)
	}
	// ask returns whether a proxy serves an app. No answer may ever be another app's.
	ask := func(port, name string) error {
		page, err := j.askProxy(port, name)
		if err == nil && page != name {
			j.t.Fatalf("asked for %s, the proxy at %s served %q", name, port, page)
		}
		return err
	}
	served := func(names ...string) {
		for _, name := range names {
			for port := range proxies {
				await.NoError(j.t, func() error { return ask(port, name) })
			}
			j.note("served", name)
		}
	}
	served("bridge-a")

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

	// By now the proxies know of every app. Those on the bridges of other nodes are out of their reach.
	for _, name := range []string{"bridge-b", "bridge-c"} {
		for port := range proxies {
			equal(j.t, name+" is served at "+port, ask(port, name) == nil, j.manager == nil)
		}
	}

	d.run("stop", "app-c")
	for port := range proxies {
		await.Equal(j.t, "a stopped app", "404 Not Found", func() string { return fmt.Sprint(ask(port, "app-c")) })
	}
	d.run("start", "app-c")
	served("app-c")

	compose("blog", "down")
	compose("shop", "down")
	d.run(append([]string{"rm", "--force"}, d.ps("{{.ID}}")...)...)
	d.run("network", "rm", "proxy")
}

// askProxy gets the page of a virtual host once.
func (j *job) askProxy(port, host string) (string, error) {
	web := http.Client{
		Transport: &http.Transport{DialContext: j.desk.DialContext, DisableKeepAlives: true},
		Timeout:   commandTimeout,
	}
	req, err := http.NewRequest(http.MethodGet, "http://127.0.0.1:"+port, nil)
	check(j.t, err)
	req.Host = host
	resp, err := web.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", errors.New(resp.Status)
	}
	page, err := io.ReadAll(resp.Body)
	return strings.TrimSpace(string(page)), err
}
