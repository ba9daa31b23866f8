//go:build unix

package bench

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/client"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// gossipCluster is `shoal manage` and its agents.
type gossipCluster struct {
	b          *testing.B
	meter      *gossipMeter
	manager    *client.Client
	managerLog await.Output
	url        string              // to join by
	agents     []*discovery.Gossip // in this process
	rack       *os.Process
}

// newGossipCluster starts the manager alone.
func newGossipCluster(b *testing.B) *gossipCluster {
	c := &gossipCluster{b: b, meter: newGossipMeter(b)}
	dir := b.TempDir()
	socket := "unix://" + filepath.Join(dir, "shoal.sock")
	var running sync.WaitGroup
	running.Go(func() {
		cli.Run(b.Context(), []string{
			"manage", "--engine", "none", "--gateway", "off", "--data-dir", dir, "-H", socket,
			"--bind", "127.0.0.1", "--gossip-port", "0", "--tls-port", "0",
		}, io.Discard, &c.managerLog)
	})
	b.Cleanup(running.Wait)

	var err error
	if c.manager, err = client.NewClientWithOpts(client.WithHost(socket), client.WithAPIVersionNegotiation()); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = c.manager.Close() })
	await.NoError(b, func() error {
		_, err := c.manager.Info(b.Context())
		return err
	})

	var output strings.Builder
	if cli.Run(b.Context(), []string{"token", "--data-dir", dir}, &output, &output) != 0 {
		b.Fatal(output.String())
	}
	c.url = strings.TrimSpace(output.String())
	return c
}

// members counts those that the meter hears: the manager, and the agents outside the rack.
func (c *gossipCluster) members() float64 { return float64(1 + len(c.agents)) }

// healthy returns how many nodes the manager would give work.
func (c *gossipCluster) healthy() int {
	nodes, err := lab.ReadNodes(c.b.Context(), c.manager)
	if err != nil {
		c.b.Fatal(err)
	}
	return len(slices.DeleteFunc(nodes, func(n lab.Node) bool { return n.Rows["Status"] != "Healthy" }))
}

// awaitViews waits until each agent has known exactly so many engines. It polls
// one agent at a time, since polling them all would take the CPU that they need.
func (c *gossipCluster) awaitViews(engines int) {
	// Watch takes one look before it checks its context.
	ended, end := context.WithCancel(c.b.Context())
	end()
	for _, agent := range c.agents {
		await.Equal(c.b, "the number of engines known at "+agent.Addr(), engines, func() (known int) {
			_ = agent.Watch(ended, func(entries []discovery.Entry) { known = len(entries) })
			return known
		})
	}
}

// report also logs the figure, so that a run that fails still shows how far it got.
func (c *gossipCluster) report(value float64, unit string) {
	c.b.ReportMetric(value, unit)
	if testing.Verbose() {
		c.b.Logf("%.1f %s", value, unit)
	}
}
