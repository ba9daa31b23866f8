package discovery

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// These tests use real sockets and the real clock. Those that need a fault or
// a time limit are in faults_test.go.

var loopback = netip.MustParseAddr("127.0.0.1")

func onLoopback(name string, seeds ...string) GossipConfig {
	return GossipConfig{
		Secret: secret, Key: keyOf(name), Engine: true, Seeds: seeds,
		Advertise: loopback, Bind: loopback, TLSPort: 7951, Pace: 100 * time.Millisecond,
	}
}

// silentHost accepts connections and never answers.
func silentHost(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestMembersJoinRestartAndLeave(t *testing.T) {
	config := onLoopback("manager")
	config.Manager, config.Engine = true, false
	manager := start(t, config, listen)
	byName := strings.Replace(manager.Addr(), "127.0.0.1", "localhost", 1)
	a, b := start(t, onLoopback("a", manager.Addr()), listen), start(t, onLoopback("b", byName), listen)
	await.NoError(t, func() error { return errors.Join(manager.sees(a, b), together(a, b)()) })
	await.Equal(t, "HasManager", true, b.HasManager)

	entry := a.self.entry()
	if entry.ID != identity.ID(keyOf("a").Public().(ed25519.PublicKey)) || entry.Addr != "127.0.0.1:7951" || entry.Boot == "" {
		t.Errorf("the entry is %+v", entry)
	}

	b.stop()
	b = start(t, b.config, listen) // on another port
	await.NoError(t, func() error { return manager.sees(a, b) })

	manager.stop()
	await.Equal(t, "HasManager", false, a.HasManager)
}

func TestSilentSeedIsNoObstacle(t *testing.T) {
	silent := silentHost(t)
	founder := start(t, onLoopback("founder"), listen)
	agent := start(t, onLoopback("agent", silent.Addr().String(), founder.Addr()), listen)
	conn, err := silent.Accept()
	must(t, err)
	defer conn.Close()

	await.NoError(t, together(founder, agent))
}

func TestShutdownEndsOutgoingStreams(t *testing.T) {
	transport, _, err := listen(loopback, 0, log.New(io.Discard, "", 0))
	must(t, err)
	conn, err := transport.DialTimeout(silentHost(t).Addr().String(), time.Minute)
	must(t, errors.Join(err, transport.Shutdown()))

	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the read ended with %v, want a closed connection", err)
	}
}

func TestPacketsKeepTheirOwnBytes(t *testing.T) {
	for _, bind := range []netip.Addr{loopback, {}} {
		transport, port, err := listen(bind, 0, log.New(io.Discard, "", 0))
		must(t, err)
		for _, text := range []string{"first", "", "2nd"} {
			_, err := transport.WriteTo([]byte(text), netip.AddrPortFrom(loopback, uint16(port)).String())
			must(t, err)
		}
		first, second := <-transport.PacketCh(), <-transport.PacketCh()
		if string(first.Buf) != "first" || string(second.Buf) != "2nd" {
			t.Errorf("bound to %s, received %q and %q", bind, first.Buf, second.Buf)
		}
		must(t, transport.Shutdown())
	}
}

func TestWrongKeyDoesNotJoin(t *testing.T) {
	founder := start(t, onLoopback("founder"), listen)
	config := onLoopback("stranger", founder.Addr())
	config.Secret = otherSecret
	stranger := start(t, config, listen)

	await.NoError(t, func() error { return stranger.log.warnedOnce(founder.Addr(), "another gossip key") })
	await.NoError(t, func() error { return founder.log.warnedOnce("from 127.0.0.1:", "another gossip key") })
	await.NoError(t, together(founder))
}

func TestList(t *testing.T) {
	config := onLoopback("manager")
	config.Manager, config.Engine = true, false
	manager := start(t, config, listen)
	agent := start(t, onLoopback("agent", manager.Addr()), listen)
	silent := silentHost(t).Addr().String()

	await.NoError(t, func() error {
		got, err := List(t.Context(), secret, []string{silent, manager.Addr()})
		if diff := cmp.Diff(entriesOf(agent), got); err == nil && diff != "" {
			return fmt.Errorf("listed (-want +got):\n%s", diff)
		}
		return err
	})
	if warnings := fmt.Sprint(manager.log.lines(logrus.WarnLevel)); strings.Contains(warnings, "Refused") || manager.roster.size() > 2 {
		t.Errorf("the lister was noticed: %d members, warnings %s", manager.roster.size(), warnings)
	}

	_, err := List(t.Context(), otherSecret, []string{manager.Addr()})
	wantError(t, err, "another gossip key")
	_, err = List(t.Context(), secret, nil)
	wantError(t, err, "no seed")

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = List(ctx, secret, []string{silent})
	wantError(t, err, silent)
}

func TestBusyPortIsNamed(t *testing.T) {
	config := onLoopback("late")
	config.Port = silentHost(t).Addr().(*net.TCPAddr).Port
	_, err := NewGossip(config)
	wantError(t, err, "gossip on port "+strconv.Itoa(config.Port))
}

func TestBadGossipConfig(t *testing.T) {
	for want, spoil := range map[string]func(*GossipConfig){
		"0 bytes, not 32": func(c *GossipConfig) { c.Secret = nil },
		"Ed25519 key":     func(c *GossipConfig) { c.Key = nil },
		"--advertise":     func(c *GossipConfig) { c.Advertise = netip.IPv4Unspecified() },
		"0 to 65535":      func(c *GossipConfig) { c.TLSPort = 70000 },
		"1ms or more":     func(c *GossipConfig) { c.Pace = -time.Second },
		"host 1":          func(c *GossipConfig) { c.Seeds = []string{"a b"} },
	} {
		t.Run(want, func(t *testing.T) {
			config := onLoopback("member")
			spoil(&config)
			_, err := NewGossip(config)
			wantError(t, err, want)
		})
	}
}
