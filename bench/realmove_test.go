package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

var moveShrink = flag.Int("move-shrink", 1, "divide the sizes of the volumes that BenchmarkRealMove moves by this")

// A movingCluster is two engines with Shoal on them.
type movingCluster struct {
	*realCluster
	*deployment
}

// BenchmarkRealMove times requests that move a container which has never started, beside the same requests where
// nothing need move. It also times `shoal volume move` beside `tar | tar` over TCP between the same hosts with a sync.
func BenchmarkRealMove(b *testing.B) {
	engines := newRealCluster(b, 2)
	c := movingCluster{engines, engines.deploy(b, engines.Hosts...)}
	const network, peer = "held", "peer"
	c.run(b, "network", "create", network)
	c.run(b, "run", "--detach", "--name", peer, "--network", network, preferring(c.Hosts[1]), lab.Image, "sleep", "inf")
	c.run(b, "run", "--detach", "--name", "linked", preferring(c.Hosts[1]), lab.Image, "sleep", "inf")

	b.Run("connect", func(b *testing.B) {
		c.timeRequest(b, func(id string) []string {
			c.run(b, "network", "connect", network, id)
			return nil
		})
	})
	b.Run("create", func(b *testing.B) {
		c.timeRequest(b, func(id string) []string {
			return []string{c.run(b, "create", "--link=linked", "--link="+id+":other", lab.Image)}
		})
	})
	b.Run("1GiB", func(b *testing.B) { c.timeVolume(b, 1, units.GiB / *moveShrink) })
	b.Run("100000files", func(b *testing.B) { c.timeVolume(b, 100_000 / *moveShrink, units.KiB) })
}

func preferring(h *lab.Host) string { return "--env=constraint:node==~" + h.Name }

func (c movingCluster) run(b *testing.B, args ...string) string {
	b.Helper()
	return c.docker(b, c.url, args...)
}

// timeRequest times a request that needs a container on the second host. It returns the containers that it has made.
func (c movingCluster) timeRequest(b *testing.B, request func(id string) []string) {
	startingOn := func(name string, h *lab.Host) *contender {
		try := func() time.Duration {
			id := c.run(b, "create", preferring(h), lab.Image)
			c.expectNode(b, id, h)
			var made []string
			took := timeOf(func() { made = request(id) })
			c.expectNode(b, id, c.Hosts[1])
			c.run(b, append([]string{"rm", id}, made...)...)
			return took
		}
		try() // warms caches and connections
		return &contender{name: name, try: try}
	}
	moved, stayed := startingOn("moved", c.Hosts[0]), startingOn("stayed", c.Hosts[1])
	compete(b, 20, moved, stayed)
	b.ReportMetric(moved.median()*1000, "moved-ms")
	b.ReportMetric(stayed.median()*1000, "stayed-ms")
	b.ReportMetric((moved.median()-stayed.median())*1000, "added-ms")
}

func (c movingCluster) expectNode(b *testing.B, id string, h *lab.Host) {
	b.Helper()
	if node := c.run(b, "inspect", "--format={{.Node.Name}}", id); node != h.Name {
		b.Fatalf("the container is on %s, and not on %s", node, h.Name)
	}
}

// timeVolume passes a volume back and forth. Neither side's time includes deleting files afterwards.
func (c movingCluster) timeVolume(b *testing.B, files, size int) {
	const volume = "data"
	from, to := c.Hosts[0], c.Hosts[1]
	folder := func() string { return c.run(b, "volume", "inspect", "--format={{.Mountpoint}}", volume) }
	c.run(b, "volume", "create", from.Name+"/"+volume)
	defer c.run(b, "volume", "rm", volume)
	fill(b, folder(), files, size)

	shoal := &contender{name: "shoal", try: func() time.Duration {
		original := folder()
		syscall.Sync()
		took := timeOf(func() {
			_, err := c.Hub.Output(b.Context(), c.binary, "volume", "move", "-H", c.url, volume, to.Name)
			succeed(b, err)
		})
		await.Equal(b, "the original's being gone", true, func() bool {
			_, err := os.Stat(original)
			return os.IsNotExist(err)
		})
		from, to = to, from
		return took
	}}
	tar := &contender{name: "tar", try: func() time.Duration { return timeTar(b, from, folder(), to) }}
	compete(b, 6, shoal, tar)
	b.ReportMetric(shoal.median(), "shoal-s")
	b.ReportMetric(tar.median(), "tar-s")
	b.ReportMetric(shoal.median()/tar.median(), "of-tar")
	b.ReportMetric(c.agentsPeakMemory(b)/units.MiB, "agent-peak-MiB")
}

// fill writes files of random bytes, a thousand to a folder.
func fill(b *testing.B, root string, files, size int) {
	random, chunk := rand.NewChaCha8([32]byte{}), make([]byte, min(size, units.MiB))
	for i := range files {
		folder := filepath.Join(root, strconv.Itoa(i/1000))
		succeed(b, os.MkdirAll(folder, 0o750))
		file, err := os.Create(filepath.Join(folder, strconv.Itoa(i)))
		succeed(b, err)
		for range size / len(chunk) {
			_, _ = random.Read(chunk) // It never fails.
			_, err = file.Write(chunk)
			succeed(b, err)
		}
		succeed(b, file.Close())
	}
}

// timeTar copies a folder from host to host. Each tar has the socket itself, so that no relay slows it.
func timeTar(b *testing.B, from *lab.Host, folder string, to *lab.Host) time.Duration {
	const port = 7000
	into := filepath.Join(to.Dir, "tar") // beside the engine's data, and so on the same disk
	succeed(b, os.Mkdir(into, 0o750))
	defer func() { succeed(b, os.RemoveAll(into)) }()
	receiver := to.Command(b.Context(), lab.Tool("bin/busybox"), "nc", "-l", "-p", strconv.Itoa(port),
		"-e", "/bin/tar", "-C", into, "-xf", "-")
	succeed(b, receiver.Start())
	var conn net.Conn
	await.NoError(b, func() (err error) {
		conn, err = from.DialContext(b.Context(), "tcp", netip.AddrPortFrom(to.Addr(), port).String())
		return err
	})
	socket, err := conn.(*net.TCPConn).File()
	succeed(b, err)
	succeed(b, conn.Close())
	sender := from.Command(b.Context(), "tar", "-C", folder, "-cf", "-", ".")
	sender.Stdout = socket

	syscall.Sync()
	return timeOf(func() {
		succeed(b, sender.Run())
		succeed(b, socket.Close())
		succeed(b, receiver.Wait())
		syscall.Sync()
	})
}

// agentsPeakMemory returns the most bytes that any agent has had resident since it started.
func (d *deployment) agentsPeakMemory(b *testing.B) (peak float64) {
	b.Helper()
	for _, agent := range d.processes[1:] {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.PID()))
		succeed(b, err)
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kibibytes float64
		_, err = fmt.Sscan(rest, &kibibytes)
		succeed(b, err)
		peak = max(peak, kibibytes*units.KiB)
	}
	return peak
}
