package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// BenchmarkComposeFailover cuts off the host of a project's reschedulable service, and times how
// long a peer goes without an answer by that name. Each run has a new cluster. Run it without -race:
//
//	go test ./e2e -run '^$' -bench ComposeFailover -benchtime 1x -count 5 -timeout 30m
func BenchmarkComposeFailover(b *testing.B) {
	for _, tc := range []struct {
		name string
		// The lost host's role in the swarm when the project starts, and when it is cut off.
		atFirst, atLast string
		webPolicy       string
	}{
		{"follower", "reachable", "reachable", "off"},
		{"after-handover", "leader", "reachable", "off"},
		{"during-handover", "leader", "worker", "off"},
		{"leader", "leader", "leader", "on-node-failure"}, // no node is a better leader
	} {
		b.Run(tc.name, func(b *testing.B) {
			runsOnce(b)
			f := newFailover(b)
			lost := f.hostWith(tc.atFirst)
			f.up(lost, tc.webPolicy)
			b.ReportMetric(f.outage(lost, tc.atLast).Seconds(), "s")
		})
	}
}

// A failover is a project on three nodes, which all manage the fabric.
type failover struct {
	*project
	hosts []*lab.Host
}

func newFailover(b *testing.B) failover {
	c := startLab(b, threeEngines...)
	c.form(b, "--overlay")
	d := c.client(b)
	d.awaitParts("manager manager manager")
	return failover{d.project(""), c.Hosts}
}

// role is a host's role in the swarm, as another host sees it.
func (f failover) role(h *lab.Host) string {
	const format = `{{if and .ManagerStatus .ManagerStatus.Leader}}leader` +
		`{{else if eq .Spec.Role "worker"}}worker{{else if .ManagerStatus}}{{.ManagerStatus.Reachability}}{{end}}`
	return strings.TrimSpace(f.direct(f.otherThan(h)).try("node", "inspect", "--format", format, h.Name).Stdout)
}

func (f failover) hostWith(role string) *lab.Host {
	found := -1
	await.Equal(f.t, "that some host is "+role, true, func() bool {
		found = slices.IndexFunc(f.hosts, func(h *lab.Host) bool { return f.role(h) == role })
		return found >= 0
	})
	return f.hosts[found]
}

func (f failover) otherThan(h *lab.Host) *lab.Host {
	return f.hosts[(slices.Index(f.hosts, h)+1)%len(f.hosts)]
}

// up runs db on a host, and on each node a web with that rescheduling policy.
func (f failover) up(db *lab.Host, webPolicy string) {
	f.write(`
services:
  web:
    <<: *idle
    deploy: {replicas: 3}
    environment: ["reschedule:%s", "affinity:com.docker.compose.service!=~web"]
  worker: {<<: *idle, deploy: {replicas: 2}}
  db:
    <<: *idle
    command: [sh, -c, %q]
    environment: ["reschedule:on-node-failure", "constraint:node==~%s"]
`, webPolicy, serveHostname, db.Name)
	f.compose("up --detach")
	for _, h := range f.hosts {
		if f.webOn(h) == "" {
			f.t.Fatalf("no web runs on %s", h.Name)
		}
	}
}

func (f failover) webOn(h *lab.Host) string {
	return f.direct(h).run("ps", "--quiet", "--latest", "--filter=label=com.docker.compose.service=web")
}

// outage cuts off db's host as soon as it has that role, and returns how long db did not answer.
func (f failover) outage(lost *lab.Host, role string) time.Duration {
	survivor := f.direct(f.otherThan(lost))
	peer, original := f.webOn(f.otherThan(lost)), f.awaitRunning(f.label+"-db-1", lost)
	survivor.expectServed(peer, "db", original)
	await.Equal(f.t, "the role of "+lost.Name, role, func() string { return f.role(lost) })

	began := time.Now()
	check(f.t, lost.Cut(f.t.Context()))
	await.NoError(f.t, func() error {
		answer := survivor.try("exec", peer, "timeout", "1", "wget", "-qO-", "db/hostname")
		if strings.TrimSpace(answer.Stdout) != original[:12] { // It has kept its host name.
			return fmt.Errorf("no replacement answers: %+v", answer)
		}
		return nil
	})
	return time.Since(began)
}
