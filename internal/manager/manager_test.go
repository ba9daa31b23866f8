package manager

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/scheduler"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newConfig describes a manager without engines, all of whose ports are free ones on loopback.
func newConfig(t *testing.T) Config {
	dir, err := datadir.Create(filepath.Join(t.TempDir(), "data"))
	check(t, err)
	home, err := member.LockHome(dir)
	check(t, err)
	t.Cleanup(home.Unlock)
	s, err := scheduler.New(scheduler.Config{})
	check(t, err)
	log, _ := test.NewNullLogger()
	anyPort := new(uint16(0))
	network := member.Network{Bind: netip.MustParseAddr("127.0.0.1"), GossipPort: anyPort, TLSPort: anyPort}
	return Config{
		Config:         member.Config{Home: home, Network: network, Log: log},
		Cluster:        cluster.Config{Scheduler: s},
		Hosts:          []string{"tcp://127.0.0.1:0"},
		MaxConnections: 8,
	}
}

func TestServesTheAPIAndPublishesTheJoinURL(t *testing.T) {
	config := newConfig(t)
	config.JoinFile = filepath.Join(t.TempDir(), "url")
	var dockerHost, joinURL string
	started, result := make(chan struct{}), make(chan error, 1)
	config.Started = func(host, url string) {
		dockerHost, joinURL = host, url
		close(started)
	}
	ctx, stop := context.WithCancel(t.Context())
	go func() { result <- Run(ctx, config) }()
	select {
	case <-started:
	case err := <-result:
		t.Fatal(err)
	}
	defer func() {
		stop()
		check(t, <-result)
	}()

	response, err := http.Get(strings.Replace(dockerHost, "tcp", "http", 1) + "/_ping")
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("a ping got %s", response.Status)
	}
	_, err = member.ParseJoinURL(joinURL)
	check(t, err)
	if saved, err := os.ReadFile(config.JoinFile); string(saved) != joinURL+"\n" {
		t.Errorf("the join file has %q (%v), want %s", saved, err, joinURL)
	}
}

func TestFailedStartReleasesThePorts(t *testing.T) {
	config := newConfig(t)
	socket := filepath.Join(t.TempDir(), "s")
	config.Hosts = []string{"unix://" + socket}
	config.JoinFile = filepath.Join(t.TempDir(), "absent", "url") // the last step of a start writes it
	if err := Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), "--join-file") {
		t.Fatalf("got %v, want an error about --join-file", err)
	}

	address, err := config.Home.Address()
	check(t, err)
	ports := map[string]string{socket: "unix", address.Gossip().String(): "tcp", address.TLS().String(): "tcp"}
	for addr, network := range ports {
		listener, err := net.Listen(network, addr)
		check(t, err)
		check(t, listener.Close())
	}
}
