package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/await"
	"github.com/shoal-cluster/shoal/internal/lab"
	"github.com/shoal-cluster/shoal/internal/lab/labtest"
)

// BenchmarkComposeFailover cuts off the host of a project's reschedulable service, and times how
// long a peer goes without an answer by that name. Each run has a new cluster. Run it without -race:
//
//	go test ./e2e -run '^$' -bench ComposeFailover -benchtime 1x -count 5 -timeout 30m
func BenchmarkComposeFailover(b *testing.B) {
	b.Run("follower", func(b *testing.B) {
		f := newFailover(b)
		lost := f.otherThan(f.leader())
		f.up(lost, "off")
		f.time(b, lost, "Reachable")
	})
	b.Run("former-leader", func(b *testing.B) {
		f := newFailover(b)
		lost := f.leader()
		f.up(lost, "off")
		f.time(b, lost, "Reachable")
	})
	b.Run("leader", func(b *testing.B) {
		f := newFailover(b)
		lost := f.leader()
		f.up(lost, "on-node-failure") // on every node, so that none is a better leader
		f.time(b, lost, "Leader")
	})
}

// A failover is a project on three nodes, which all manage the fabric.
type failover struct {
	*project
	hosts []*lab.Host
}

func newFailover(b *testing.B) failover {
	engines := []lab.HostSpec{{Engine: lab.Classic}, {Engine: lab.Classic}, {Engine: lab.Containerd}}
	c := &cluster{Lab: labtest.Start(b, engines...), agents: map[*lab.Host]*lab.Process{}}
	c.form(b, "--overlay")
	d := c.client(b)
	d.awaitParts("manager manager manager")
	return failover{d.project(""), c.Hosts}
}

// seat is a host's status in the swarm, as another host sees it.
func (f failover) seat(h *lab.Host) string {
	listed := f.direct(f.otherThan(h)).try("node", "ls", "--filter=name="+h.Name, "--format={{.ManagerStatus}}")
	return strings.TrimSpace(listed.Stdout)
}

func (f failover) leader() *lab.Host {
	leader := -1
	await.Equal(f.t, "that the swarm has a leader", true, func() bool {
		leader = slices.IndexFunc(f.hosts, func(h *lab.Host) bool { return f.seat(h) == "Leader" })
		return leader >= 0
	})
	return f.hosts[leader]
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
	equal(f.t, "nodes with a part of the project", len(f.nodes()), len(f.hosts))
}

// time waits until db's host has that seat in the swarm, and reports the outage from losing it.
func (f failover) time(b *testing.B, lost *lab.Host, seat string) {
	await.Equal(b, "the seat of "+lost.Name, seat, func() string { return f.seat(lost) })
	f.awaitParts("manager manager manager")
	survivor := f.direct(f.otherThan(lost))
	peer, original := lines(survivor.run("ps", "--quiet", f.filter()))[0], f.awaitRunning(f.label+"-db-1", lost)
	survivor.expectServed(peer, "db", original)

	began := time.Now()
	check(b, lost.Cut(b.Context()))
	await.NoError(b, func() error {
		answer := survivor.try("exec", peer, "timeout", "1", "wget", "-qO-", "db/hostname")
		if by := strings.TrimSpace(answer.Stdout); by == "" || by == original[:12] {
			return fmt.Errorf("no replacement answers: %+v", answer)
		}
		return nil
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "s")
}
