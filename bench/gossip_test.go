//go:build unix

package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

var gossipAgents = flag.Int("gossip.agents", 500, "agents in BenchmarkGossip")

const (
	// gossipWaveWork bounds the number of agents that start at once, multiplied by the members that hear of them.
	// More would starve two cores, and starved members take each other for dead.
	gossipWaveWork = 2000

	// gossipGCPercent is high because all the members share one collector, whose every cycle holds them all up.
	gossipGCPercent = 400

	// gossipWindow is how long the traffic of a cluster at rest is counted.
	gossipWindow = 10 * time.Second

	// gossipQuietRate is the packets a second of a member with no rumour to pass on:
	// a probe and an answer, and a tenth for where the second began.
	gossipQuietRate = 2.2

	// gossipLullCores is the use of CPU that leaves enough for the next wave.
	gossipLullCores = 0.8
)

// BenchmarkGossip runs a manager and hundreds of agents at the default pace, on
// loopback and simulated engines. It follows one cluster through its start, its
// steady state and the loss of a few hosts, so run it with -benchtime 1x.
func BenchmarkGossip(b *testing.B) {
	if url := os.Getenv(gossipRackVariable); url != "" {
		runGossipRack(b, url)
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(gossipGCPercent))
	b.Setenv("GOGC", fmt.Sprint(gossipGCPercent)) // or the manager would set its own
	for b.Loop() {
		c := newGossipCluster(b)
		c.measureStart()
		c.measureSteadyState()
		c.measureLoss()
		c.checkVerdicts()
	}
	b.ReportMetric(0, "ns/op")
}

// measureStart starts the agents in waves, since hundreds at once need more CPU
// than one machine has. It times the last wave, which meets the largest cluster.
func (c *gossipCluster) measureStart() {
	began, cpu := time.Now(), gossipCPU(c.b)
	c.rack = startGossipRack(c.b, c.url)
	var lastWave time.Time
	for len(c.agents) < *gossipAgents {
		c.awaitLull()
		lastWave = time.Now()
		const headStart = 50 // keeps the first waves to dozens
		for range min(max(1, gossipWaveWork/(len(c.agents)+headStart)), *gossipAgents-len(c.agents)) {
			c.agents = append(c.agents, startGossipAgent(c.b, c.url, fmt.Sprint("n", len(c.agents)+1)))
		}
		await.Equal(c.b, "the number of healthy nodes", len(c.agents)+gossipRackSize, c.healthy)
		if testing.Verbose() {
			c.b.Logf("%d agents are healthy after %.1f s", len(c.agents), time.Since(began).Seconds())
		}
	}
	c.report(time.Since(lastWave).Seconds(), "wave-healthy-s")
	c.awaitViews(len(c.agents) + gossipRackSize)
	c.report(time.Since(lastWave).Seconds(), "wave-converged-s")
	c.report(time.Since(began).Seconds(), "all-converged-s")
	c.awaitQuiet()
	c.report(time.Since(lastWave).Seconds(), "wave-quiet-s")
	c.report(float64(c.meter.suspects.count.Load())/c.members(), "start-suspicions/node")
	c.report(float64(c.meter.udp.sum.Load())/c.members(), "start-udp-B/node")
	c.report(float64(c.meter.tcp.sum.Load())/c.members(), "start-tcp-B/node")
	c.report((gossipCPU(c.b) - cpu).Seconds(), "start-cpu-s")
}

func (c *gossipCluster) measureSteadyState() {
	cpu := gossipCPU(c.b)
	packets, bytes := c.udpRate(gossipWindow)
	c.report(packets, "udp-packets/s/node")
	c.report(bytes, "udp-B/s/node")
	c.report(float64((gossipCPU(c.b)-cpu).Microseconds())/gossipWindow.Seconds()/c.members(), "cpu-µs/s/node")

	// Members exchange their lists over TCP only every few minutes, so ask for one and measure its size.
	token, _ := parseGossipURL(c.b, c.url)
	_, err := discovery.List(c.b.Context(), discovery.GossipURL(token.Encode(), []string{c.agents[0].Addr()}))
	if err != nil {
		c.b.Fatal(err)
	}
	c.report(float64(c.meter.tcp.largest.Load()), "tcp-B/list")

	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	c.report(float64(memory.HeapAlloc)/c.members(), "heap-B/node")
}

// measureLoss freezes the rack's process. Its sockets stay open and say nothing,
// so unlike a kill this gives the manager no reset to go by.
func (c *gossipCluster) measureLoss() {
	silenced := time.Now()
	if err := c.rack.Signal(syscall.SIGSTOP); err != nil {
		c.b.Fatal(err)
	}
	var noticed []float64
	await.Equal(c.b, "the number of losses noticed", gossipRackSize, func() int {
		for lost := len(c.agents) + gossipRackSize - c.healthy(); len(noticed) < lost; {
			noticed = append(noticed, time.Since(silenced).Seconds())
		}
		return len(noticed)
	})
	c.report(noticed[gossipRackSize/2], "loss-median-s")
	c.report(slices.Max(noticed), "loss-max-s")
	c.awaitViews(len(c.agents))
	c.report(time.Since(silenced).Seconds(), "loss-everywhere-s")
}

// checkVerdicts fails if any member has declared anyone dead but the rack's agents.
func (c *gossipCluster) checkVerdicts() {
	deserved := gossipRackSize * int64(c.members())
	await.Equal(c.b, "whether every member has declared the rack dead", true, func() bool {
		return c.meter.deaths.count.Load() >= deserved
	})
	deaths := c.meter.deaths.count.Load() - deserved
	alarms := strings.Count(c.managerLog.String(), "is unhealthy") - gossipRackSize
	c.report(float64(deaths), "false-deaths")
	c.report(float64(alarms), "false-alarms")
	if deaths > 0 || alarms > 0 {
		c.b.Errorf("members took a live one for dead %d times, and the manager found %d live nodes unhealthy", deaths, alarms)
	}
}

// awaitLull goes by CPU and not by traffic, since starved members also send little.
func (c *gossipCluster) awaitLull() {
	await.NoError(c.b, func() error {
		cpu, began := gossipCPU(c.b), time.Now()
		time.Sleep(time.Second / 4)
		if cores := (gossipCPU(c.b) - cpu).Seconds() / time.Since(began).Seconds(); cores > gossipLullCores {
			return fmt.Errorf("%.0f members still use %.1f cores", c.members(), cores)
		}
		return nil
	})
}

// awaitQuiet waits for a second in which members have no rumour to pass on.
func (c *gossipCluster) awaitQuiet() {
	await.NoError(c.b, func() error {
		if packets, _ := c.udpRate(time.Second); packets > gossipQuietRate {
			return fmt.Errorf("each of %.0f members still sends %.1f packets a second", c.members(), packets)
		}
		return nil
	})
}

// udpRate returns what a member sends in a second, as a mean over the next window.
func (c *gossipCluster) udpRate(window time.Duration) (packets, bytes float64) {
	udp := &c.meter.udp
	count, sum, start := udp.count.Load(), udp.sum.Load(), time.Now()
	time.Sleep(window)
	memberSeconds := c.members() * time.Since(start).Seconds()
	return float64(udp.count.Load()-count) / memberSeconds, float64(udp.sum.Load()-sum) / memberSeconds
}

func gossipCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
