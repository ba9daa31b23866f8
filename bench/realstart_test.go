package bench

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const startedContainers, startingClients = 60, 12

// BenchmarkRealStart60 times the start of 60 containers on three engines: as one Swarm mode service,
// and by twelve clients, through Shoal and straight on the engines. The clients are `docker run -d`,
// whose 60 processes compete with the engines for the CPU, or else API calls from one process.
// Shoal runs only during its own turns, so that its watching slows no other.
func BenchmarkRealStart60(b *testing.B) {
	c := newRealCluster(b, 3)
	leader := c.formSwarm(b)
	// Given a tag, each task of a service would first ask a registry.
	image := c.docker(b, leader, "image", "inspect", "--format={{.Id}}", lab.Image)

	var cpu cpuMeter
	throughShoal := func(name string, clients clientKind) *contender {
		return &contender{name: name, try: func() time.Duration {
			d := c.deploy(b, c.Hosts...)
			defer c.removeContainers(b)
			defer d.kill()
			return cpu.during(b, d, func() time.Duration { return c.timeClients(b, clients, d.url) })()
		}}
	}
	direct := func(name string, clients clientKind) *contender {
		return &contender{name: name, try: func() time.Duration {
			defer c.removeContainers(b)
			return c.timeClients(b, clients, c.engineURLs()...)
		}}
	}
	swarm := &contender{name: "swarm", try: func() time.Duration {
		defer c.removeService(b, leader, "sleepers")
		return c.timeStarts(b, func() {
			// Without --detach the CLI would wait five more seconds, to see that the tasks last.
			c.docker(b, leader, "service", "create", "--name=sleepers", "--replicas", strconv.Itoa(startedContainers),
				"--detach", "--no-resolve-image", "--stop-signal=KILL", image, "sleep", "3000")
		})
	}}
	shoalCLI, shoalAPI := throughShoal("shoal-cli", c.startByCLI), throughShoal("shoal-api", startByAPI)
	contenders := []*contender{
		direct("direct-cli", c.startByCLI), shoalCLI, swarm, shoalAPI, direct("direct-api", startByAPI),
	}

	compete(b, 2, contenders...)
	for _, contender := range contenders {
		b.ReportMetric(contender.median(), contender.name+"-s")
	}
	b.ReportMetric(cpu.millisecondsPerJob(), "shoal-cpu-ms")
	b.ReportMetric(shoalCLI.median()/swarm.median(), "cli-of-swarm")
	b.ReportMetric(shoalAPI.median()/swarm.median(), "api-of-swarm")
}

func (c *realCluster) engineURLs() (urls []string) {
	for _, h := range c.Hosts {
		urls = append(urls, h.EngineURL())
	}
	return urls
}

// formSwarm joins the engines in Swarm mode, and returns the URL of the one that manages.
func (c *realCluster) formSwarm(b *testing.B) string {
	b.Helper()
	leader, addr := c.Hosts[0].EngineURL(), c.Hosts[0].Addr().String()
	c.docker(b, leader, "swarm", "init", "--advertise-addr", addr)
	token := c.docker(b, leader, "swarm", "join-token", "--quiet", "worker")
	for _, worker := range c.engineURLs()[1:] {
		c.docker(b, worker, "swarm", "join", "--token", token, addr)
	}
	await.Equal(b, "the number of ready nodes", len(c.Hosts), func() int {
		return strings.Count(c.docker(b, leader, "node", "ls", "--format={{.Status}}"), "Ready")
	})
	return leader
}

// A clientKind returns a way to start one container at an endpoint.
type clientKind func(b *testing.B, url string) (start func() error)

func (c *realCluster) startByCLI(b *testing.B, url string) func() error {
	return func() error {
		_, err := c.tryDocker(b, url, "run", "--detach", "--pull=never", lab.Image, "sleep", "3000")
		return err
	}
}

func startByAPI(b *testing.B, url string) func() error {
	api := apiClient(b, url)
	return func() error {
		config := &container.Config{Image: lab.Image, Cmd: []string{"sleep", "3000"}}
		created, err := api.ContainerCreate(b.Context(), config, nil, nil, nil, "")
		if err != nil {
			return err
		}
		return api.ContainerStart(b.Context(), created.ID, container.StartOptions{})
	}
}

// timeClients deals the containers out to the endpoints in turn.
func (c *realCluster) timeClients(b *testing.B, kind clientKind, urls ...string) time.Duration {
	b.Helper()
	var starts []func() error
	for _, url := range urls {
		starts = append(starts, kind(b, url))
	}
	return c.timeStarts(b, func() {
		var clients errgroup.Group
		clients.SetLimit(startingClients)
		for i := range startedContainers {
			clients.Go(starts[i%len(starts)])
		}
		succeed(b, clients.Wait())
	})
}

// timeStarts returns how long it takes until launch has returned and the engines have reported
// every start. Their events tell at once, and unlike polling cost next to nothing.
func (c *realCluster) timeStarts(b *testing.B, launch func()) time.Duration {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), 2*time.Minute)
	watchers, ctx := errgroup.WithContext(ctx)
	options := events.ListOptions{
		Since:   time.Now().Format(time.RFC3339Nano),
		Filters: filters.NewArgs(filters.Arg("type", "container"), filters.Arg("event", "start")),
	}
	var started atomic.Int32
	for _, url := range c.engineURLs() {
		starts, failed := apiClient(b, url).Events(ctx, options)
		watchers.Go(func() error {
			for {
				select {
				case <-starts:
					if started.Add(1) == startedContainers {
						cancel()
					}
				case err := <-failed:
					return err
				}
			}
		})
	}
	defer cancel()

	began := time.Now()
	launch()
	if err := watchers.Wait(); started.Load() != startedContainers {
		b.Fatalf("%d containers started, want %d: %v", started.Load(), startedContainers, err)
	}
	return time.Since(began)
}

func (c *realCluster) containersOn(b *testing.B, url string) []string {
	b.Helper()
	return strings.Fields(c.docker(b, url, "ps", "--all", "--quiet"))
}

func (c *realCluster) removeContainers(b *testing.B) {
	b.Helper()
	for _, url := range c.engineURLs() {
		c.docker(b, url, append([]string{"rm", "--force"}, c.containersOn(b, url)...)...)
	}
}

func (c *realCluster) removeService(b *testing.B, leader, name string) {
	b.Helper()
	c.docker(b, leader, "service", "rm", name)
	for _, url := range c.engineURLs() {
		await.Equal(b, "the number of tasks left", 0, func() int { return len(c.containersOn(b, url)) })
	}
}
