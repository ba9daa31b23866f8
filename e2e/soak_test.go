package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

var soak = flag.Duration("soak", 0, "how long TestSoak works; without it there is no soak")

// footprint is what the manager and the agents hold.
type footprint struct{ goroutines, files, agentFiles, heapKiB int }

// TestSoak takes its baseline after a third of its time, once the bounded histories have filled.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("`make soak` runs this")
	}
	c := privateLab(t, mixedEngines...)
	c.form(t, "--debug", "--log-level", "info")
	t.Logf("at the start: %+v", c.footprint(t))
	c.work(t, *soak/3)
	baseline := c.footprint(t)
	await.NoError(t, func() error { // until the last requests have let go
		earlier := baseline
		if baseline = c.footprint(t); baseline.goroutines != earlier.goroutines || baseline.files != earlier.files {
			return errors.New("the manager is not at rest")
		}
		return nil
	})
	t.Logf("baseline: %+v", baseline)
	c.work(t, *soak*2/3)

	// The slack is for idle connections to the engines, which come and go.
	const slack = 10
	await.NoError(t, func() error {
		now := c.footprint(t)
		if now.goroutines > baseline.goroutines+slack || now.files > baseline.files+slack ||
			now.agentFiles > baseline.agentFiles+2*slack || now.heapKiB > baseline.heapKiB*11/10 {
			return fmt.Errorf("%+v, from %+v", now, baseline)
		}
		t.Logf("at the end: %+v", now)
		return nil
	})
}

func (c *cluster) footprint(t *testing.T) (f footprint) {
	get := func(path string) string { // and leaves no connection for the next count
		return c.client(t).call("GET", path, "", http.Header{"Connection": {"close"}}).finish().Body
	}
	for range 2 { // a pool is emptied by the second collection
		get("/debug/pprof/heap?gc=1")
	}
	metrics := get("/metrics")
	gauge := func(name string) int {
		value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindStringSubmatch(metrics)[1], 64)
		check(t, err)
		return int(value)
	}
	f = footprint{
		goroutines: gauge("go_goroutines"), files: gauge("process_open_fds"),
		heapKiB: gauge("go_memstats_heap_alloc_bytes") >> 10,
	}
	for _, agent := range c.agents {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", agent.PID()))
		check(t, err)
		f.agentFiles += len(open)
	}
	return f
}

// work has each chore done again and again, on each host in turn, and leaves the cluster empty.
func (c *cluster) work(t *testing.T, length time.Duration) {
	until, round := time.Now().Add(length), 0
	defer func() { t.Logf("%d rounds", round) }()
	for ; time.Now().Before(until) && !t.Failed(); round++ {
		h, next := c.Hosts[round%len(c.Hosts)], c.Hosts[(round+1)%len(c.Hosts)]
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			for name, chore := range chores {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					chore(c.client(t), h, next)
				})
			}
		})
	}
}

var chores = map[string]func(d *client, h, next *lab.Host){
	"jobs": func(d *client, _, _ *lab.Host) {
		equal(d.t, "the output",
			d.pipe(strings.NewReader("in"), "run", "--rm", "-i", "-m", "64m", busybox, "cat").Stdout, "in")
		d.refused("run", "-m", "999g", busybox, "true")
	},
	"service": func(d *client, h, _ *lab.Host) {
		id := d.detach("echo up; exec sleep 600", on(h), "--tty", "--publish", "80", "--env", "reschedule:on-node-failure")
		for _, path := range []string{
			"/events", "/containers/" + id + "/logs?follow=1&stdout=1", "/containers/" + id + "/stats",
		} {
			check(d.t, d.call("GET", api+path, "", nil).conn.Close())
		}
		for range 200 { // enough events to fill their history within the first third
			d.call("POST", api+"/containers/"+id+"/resize?h=24&w=80", "", http.Header{"Connection": {"close"}}).finish()
		}
		for range 2 {
			var exec struct{ ID string }
			check(d.t, json.NewDecoder(d.call("POST", api+"/containers/"+id+"/exec",
				`{"Cmd":["true"],"AttachStdout":true}`, nil).Body).Decode(&exec))
			d.call("POST", api+"/exec/"+exec.ID+"/start", "{}", upgrade).finish()
		}
		d.run("cp", id+":/etc/hostname", d.t.TempDir())
		d.run("rm", "--force", id)
	},
	"storage": func(d *client, _, _ *lab.Host) {
		name := d.name("data")
		d.run("network", "create", name)
		d.run("run", "--rm", "--network", name, "--volume", name+":/data", busybox, "touch", "/data/file")
		d.run("network", "rm", name)
		d.run("volume", "rm", name)
	},
	"images": func(d *client, h, next *lab.Host) {
		id := d.run("create", on(h), busybox, "true")
		d.run("commit", "--message", id, id, "soak")
		d.run("rm", id)
		d.run("run", "--rm", on(next), "soak", "true")
		d.run("rmi", "soak")
	},
	"lists": func(d *client, _, _ *lab.Host) {
		for _, path := range []string{
			"/containers/json?all=1", "/images/json", "/volumes", "/networks", "/info", "/shoal/v1/status?measure=1",
		} {
			equal(d.t, path, d.call("GET", path, "", nil).finish().Status, http.StatusOK)
		}
	},
}
