//go:build unix

package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// The rack is a few more agents, in a process of their own so that they can be silenced.
const (
	gossipRackSize     = 5
	gossipRackVariable = "BENCH_GOSSIP_RACK" // holds the join URL, in that process
)

func startGossipRack(b *testing.B, url string) *os.Process {
	rack := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$",
		"-test.bench=^BenchmarkGossip$", "-test.benchtime=1x")
	rack.Env = append(os.Environ(), gossipRackVariable+"="+url, "TMPDIR="+b.TempDir())
	_, err := rack.StdinPipe() // closes if this process dies
	if err == nil {
		err = rack.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = rack.Wait() }) // it has been killed
	return rack.Process
}

func runGossipRack(b *testing.B, url string) {
	for i := range gossipRackSize {
		startGossipAgent(b, url, fmt.Sprint("rack", i+1))
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startGossipAgent runs a simulated engine, and beside it the TLS port and the
// gossip of `shoal join`, which as a command would not show whom it knows.
func startGossipAgent(b *testing.B, url, name string) *discovery.Gossip {
	check := func(err error) {
		if err != nil {
			b.Fatalf("start %s: %v", name, err)
		}
	}
	token, seeds := parseGossipURL(b, url)
	key, dir, loopback := identity.NewKey(), b.TempDir(), netip.MustParseAddr("127.0.0.1")
	log := logrus.New()
	log.SetLevel(logrus.ErrorLevel)

	socket, err := net.Listen("unix", filepath.Join(dir, "docker.sock"))
	check(err)
	engine, err := agent.ParseEngine("unix://" + socket.Addr().String())
	check(err)
	server, err := agent.NewServer(agent.Config{Key: key, Token: token, Engine: engine, Log: log})
	check(err)
	port, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	check(err)
	gossip, err := discovery.NewGossip(discovery.GossipConfig{
		Secret: token.GossipKey[:], Key: key, Engine: true, Seeds: seeds, PeersFile: filepath.Join(dir, "peers"),
		Advertise: loopback, Bind: loopback, TLSPort: port.Addr().(*net.TCPAddr).Port, Log: log,
	})
	check(err)

	// All the agents stop together, when the benchmark's context ends. Their errors are then of no interest.
	daemon := &http.Server{Handler: simengine.New(simengine.Options{Name: name})}
	context.AfterFunc(b.Context(), func() { _ = daemon.Close() })
	var running sync.WaitGroup
	running.Go(func() { _ = daemon.Serve(socket) })
	running.Go(func() { _ = server.Serve(b.Context(), port) })
	running.Go(func() { _ = gossip.Run(b.Context()) })
	b.Cleanup(running.Wait)
	return gossip
}

func parseGossipURL(b *testing.B, url string) (identity.Token, []string) {
	text, seeds, err := discovery.ParseGossipURL(url)
	if err != nil {
		b.Fatal(err)
	}
	token, err := identity.ParseToken(text)
	if err != nil {
		b.Fatal(err)
	}
	return token, seeds
}
