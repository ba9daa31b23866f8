package e2e

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func TestNoAddressLeadsToTheWrongContainer(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd})
	own, other := c.Hosts[0], c.Hosts[1]
	tls, tcp := tlsFlags(t, own.Addr()), "tcp://"+netip.AddrPortFrom(own.Addr(), 2376).String()
	c.startManager(t, own.Machine, append([]string{"-H", tcp}, tls...)...)
	c.startAgent(t, other)
	c.awaitHealthy(t, 2)
	d, since := c.client(t), now()

	// Each node has a container on bridge, and one on a network to which both engines give the same subnet.
	libraries, _ := filepath.Glob("/lib*") // The CLI is not static.
	withCLI := []string{"-v", lab.Tool("bin/docker") + ":/bin/docker:ro", "-v", "/var/run/docker.sock:/run/docker.sock"}
	for _, dir := range append(libraries, filepath.Dir(tls[2])) {
		withCLI = append(withCLI, "-v", dir+":"+dir+":ro")
	}
	for i, h := range c.Hosts {
		d.idle(append(withCLI, on(h), fmt.Sprint("--name=bridge", i), fmt.Sprintf("--publish=808%d:80", i))...)
		d.run("network", "create", "--subnet=172.30.0.0/24", fmt.Sprint(h.Name, "/twin", i))
		d.idle(fmt.Sprint("--name=twin", i), fmt.Sprint("--network=twin", i))
	}
	d.run("network", "create", "unique")
	d.idle(on(other), "--name=unique", "--network=unique")
	d.idle(on(other), "--name=job", "--label="+label.Jobs[0]+"=1")

	from := func(m *lab.Machine) func(...string) string {
		remote := d.via(tcp, tls...)
		remote.from = m
		return remote.run
	}
	in := func(container, host string, flags ...string) func(...string) string {
		return func(args ...string) string {
			return d.run(slices.Concat([]string{"exec", container, "docker", "--host", host}, flags, args)...)
		}
	}
	throughSocket := in("bridge1", "unix:///run/docker.sock")
	const onOwn, onOther = "bridge0 job twin0 unique", "bridge1 job twin1 unique"
	for where, tc := range map[string]struct {
		docker func(...string) string
		want   string
	}{
		"the manager's socket":       {d.run, onOwn},
		"a container on its machine": {in("bridge0", tcp, tls...), onOwn},
		"the other node":             {from(other.Machine), onOther},
		"a container there":          {in("bridge1", tcp, tls...), onOther},
		"its socket":                 {throughSocket, onOther},
		"a machine that is no node":  {from(c.Hub), "bridge0 bridge1 job twin0 twin1 unique"},
	} {
		inspected := gjson.Parse(tc.docker("container", "inspect", "bridge0", "bridge1", "job", "twin0", "twin1", "unique"))
		equal(t, "addresses in inspect, from "+where, withAddress(inspected.Array()), tc.want)
		var members []gjson.Result
		for _, network := range gjson.Parse(tc.docker("network", "inspect", "bridge", "twin0", "twin1", "unique")).Array() {
			members = append(members, network.Get("Containers.@values").Array()...)
		}
		equal(t, "addresses in network inspect, from "+where, withAddress(members), tc.want)
	}
	get := func(path string) gjson.Result {
		return gjson.Parse(d.call("GET", "/v1.51"+path, "", nil).finish().Body)
	}
	equal(t, "addresses in the list", withAddress(get("/containers/json").Array()), onOwn)
	equal(t, "addresses in the disk usage", withAddress(get("/system/df?type=container").Get("Containers").Array()), onOwn)

	// The gateway listens only on loopback.
	port := func(docker func(...string) string, name string) string { return lines(docker("port", name, "80"))[0] }
	equal(t, "a port through the gateway", port(d.run, "bridge1"), "0.0.0.0:8081")
	equal(t, "that port from elsewhere", port(from(c.Hub), "bridge1"), other.Addr().String()+":8081")
	equal(t, "a port of the manager's own engine", port(from(c.Hub), "bridge0"), "0.0.0.0:8080")
	equal(t, "a port of a container's own node", port(throughSocket, "bridge1"), "0.0.0.0:8081")
	equal(t, "one of another node", port(throughSocket, "bridge0"), own.Addr().String()+":8080")

	listed := d.run("network", "ls", "--quiet", "--no-trunc")
	named := lines(d.run("events", "--since", since, "--until", now(), "--filter=type=network", "--format={{.Actor.ID}}"))
	for _, id := range get("/containers/json").Get("#.NetworkSettings.Networks.@values.0.NetworkID").Array() {
		named = append(named, id.Str)
	}
	contains(t, listed, named...)
	equal(t, "the networks that events and containers name", len(slices.Compact(sorted(named))), 4)
}

// withAddress returns the names of those containers whose descriptions have any of their addresses.
func withAddress(containers []gjson.Result) string {
	var names []string
	for _, c := range containers {
		addresses := c.Get("[IPv4Address,NetworkSettings.IPAddress,NetworkSettings.Networks.@values.0.IPAddress]")
		if strings.Contains(addresses.Raw, ".") {
			names = append(names, strings.TrimPrefix(c.Get("[Name,Names.0].0").Str, "/"))
		}
	}
	return strings.Join(sorted(names), " ")
}
