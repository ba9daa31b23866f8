// Package rig runs whole clusters inside a test: managers and agents through
// their command lines, on simulated engines. Each has a loopback address of its
// own, and all of it ends with the test, which shows the logs if it has failed.
//
//	c := rig.NewCluster(t, 3, "--strategy", "binpack")
//	web := c.Run("--name web -m 1g -e constraint:node==n2")
//	c.Engines[1].Hang()
//	c.AwaitState("n2", rig.Unhealthy)
//	c.Call("POST /containers/%s/stop", web).Refuses(503, "n2")
package rig

import (
	"net/netip"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A Cluster is a manager with engines named n1, n2 and so on, all Healthy at the start.
type Cluster struct {
	*Manager
	Engines []*Engine
	Agents  []*Agent   // in the order of Engines; none without gossip
	Others  []*Manager // further managers: see AddManagers
}

// NewCluster starts n engines, and a manager that dials them itself.
func NewCluster(t *testing.T, n int, flags ...string) *Cluster {
	t.Helper()
	return Manage(t, NewEngines(t, n, simengine.Options{}), flags...)
}

// Manage is NewCluster for engines of the test's own making.
func Manage(t *testing.T, engines []*Engine, flags ...string) *Cluster {
	t.Helper()
	m := NewManager(t, append([]string{NodesURL(engines...)}, flags...)...)
	m.Start()
	m.AwaitHealthy(len(engines))
	return &Cluster{Manager: m, Engines: engines}
}

// NewGossipCluster starts n engines whose agents join a manager by gossip.
func NewGossipCluster(t *testing.T, n int, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{Manager: NewManager(t, flags...), Engines: NewEngines(t, n, simengine.Options{})}
	url := c.JoinURL()
	c.Start()
	for _, engine := range c.Engines {
		c.Agents = append(c.Agents, Join(t, url, engine))
	}
	c.AwaitHealthy(n)
	return c
}

// Holdings returns how many containers each engine holds, by its own account.
func (c *Cluster) Holdings() []int {
	var counts []int
	for _, engine := range c.Engines {
		counts = append(counts, len(engine.Containers()))
	}
	return counts
}

// AtOnce calls do n times concurrently, and returns the results in order.
func AtOnce[T any](n int, do func(i int) T) []T {
	results := make([]T, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { results[i] = do(i) })
	}
	all.Wait()
	return results
}

// InBackground starts do, and returns a function that waits for its result.
func InBackground[T any](t *testing.T, do func() T) (result func() T) {
	done := make(chan T, 1)
	go func() { done <- do() }()
	result = sync.OnceValue(func() T { return <-done })
	t.Cleanup(func() { result() })
	return result
}

// Check ends the test if there is an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// port is below those that Linux hands out, so a listener that asks for any port cannot take it.
const port = 27950

var addressesGiven atomic.Uint32

// NewAddress returns a free port on a loopback address that nothing else uses,
// so the port stays free while its server is down. Addresses sort as text in the
// order given, and so do the nodes that have them for IDs: n1 wins every tie.
func NewAddress(t *testing.T) netip.AddrPort {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux answers at all of 127.0.0.0/8")
	}
	n := addressesGiven.Add(1)
	ip := netip.AddrFrom4([4]byte{127, byte(1 + os.Getpid()%250), byte(100 + n/150), byte(100 + n%150)})
	return netip.AddrPortFrom(ip, port)
}

// NewDir is t.TempDir with a path short enough for a socket.
func NewDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "shoal") //nolint:usetesting // see above
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// TakeDown cuts the manager off from an engine, whose containers go on, and waits until it knows.
func (m *Manager) TakeDown(e *Engine) {
	m.Client.t.Helper()
	e.StopListening()
	m.AwaitState(e.Name(), Unhealthy)
}

// BringBack undoes TakeDown.
func (m *Manager) BringBack(e *Engine) {
	m.Client.t.Helper()
	e.Listen()
	m.AwaitState(e.Name(), Healthy)
}
