package e2e

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// serve starts a web server whose page is text.
func (d *client) serve(text string, flags ...string) string {
	d.t.Helper()
	return d.detach("echo "+text+" >/tmp/index.html; exec httpd -f -h /tmp", flags...)
}

func TestPublishedPortAnswersWhereReported(t *testing.T) {
	c := sharedCluster(t)
	c.onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id := d.serve(h.Name, on(h), "-p", "0.0.0.0::80")
		addr := d.run("port", id, "80")
		equal(t, "page", fetch(t, c.Hub, "http://"+addr), h.Name)
		equal(t, "ports in ps", d.ps("{{.Ports}}"), []string{addr + "->80/tcp"})
	})
}

func TestHostPortIsGivenOncePerNode(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	holders := map[string]string{}
	for _, page := range []string{"a", "b", "c"} {
		id := d.serve(page, "-p", "8888:80")
		holders[d.nodeOf(id)] = id
		equal(t, "page", fetch(t, c.Hub, "http://"+lines(d.run("port", id, "80"))[0]), page)
	}
	equal(t, "nodes in use", len(holders), 3)

	contains(t, d.refused("create", "-p", "8888:80", busybox), "0/3 nodes fit", "8888")
	d.run("create", "-p", "8888:80/udp", busybox)

	d.run("rm", "--force", holders["node-2"])
	equal(t, "node of the freed port", d.nodeOf(d.serve("d", "-p", "8888:80")), "node-2")
}
