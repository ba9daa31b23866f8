package discovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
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
	if entry.ID != identity.KeyID(keyOf("a")) || entry.Addr != "127.0.0.1:7951" || entry.Boot == "" {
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
	transport, _ := openTransport(t, listen, loopback, 0)
	conn, err := transport.DialTimeout(silentHost(t).Addr().String(), time.Minute)
	must(t, errors.Join(err, transport.Shutdown()))

	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the read ended with %v, want a closed connection", err)
	}
}

func TestPacketsKeepTheirOwnBytes(t *testing.T) {
	for _, bind := range []netip.Addr{loopback, {}} {
		transport, port := openTransport(t, listen, bind, 0)
		s := newSealer(unpadded)
		sent := [][]byte{s.packet("\x00" + record("Node", text("first"))), nil, s.packet("\x00" + record())}
		for _, packet := range sent {
			_, err := transport.WriteTo(packet, netip.AddrPortFrom(loopback, uint16(port)).String())
			must(t, err)
		}
		first, second := <-transport.PacketCh(), <-transport.PacketCh()
		if !bytes.Equal(first.Buf, sent[0]) || !bytes.Equal(second.Buf, sent[2]) {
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
		got, err := List(t.Context(), urlOf(secret, silent, manager.Addr()))
		if diff := cmp.Diff(entriesOf(agent), got); err == nil && diff != "" {
			return fmt.Errorf("listed (-want +got):\n%s", diff)
		}
		return err
	})
	warnings := fmt.Sprint(manager.log.lines(logrus.WarnLevel))
	if strings.Contains(warnings, "Refused") || manager.roster.size() > 2 {
		t.Errorf("the lister was noticed: %d members, warnings %s", manager.roster.size(), warnings)
	}

	_, err := List(t.Context(), urlOf(otherSecret, manager.Addr()))
	if !errors.Is(err, ErrWrongKey) {
		t.Errorf("with another key, the error is %v", err)
	}
	_, err = List(t.Context(), urlOf(secret))
	wantError(t, err, "lacks its token or its host")
	_, err = List(t.Context(), GossipURL("SHL1cutShort", []string{manager.Addr()}))
	wantError(t, err, "cut short")

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = List(ctx, urlOf(secret, silent))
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
		"0 bytes, not 32":  func(c *GossipConfig) { c.Secret = nil },
		"either a URL":     func(c *GossipConfig) { c.URL = urlOf(secret, "127.0.0.1:1") },
		"not a join token": func(c *GossipConfig) { c.URL, c.Secret = "gossip://word@127.0.0.1:1", nil },
		"Ed25519 key":      func(c *GossipConfig) { c.Key = nil },
		"--advertise":      func(c *GossipConfig) { c.Advertise = netip.IPv4Unspecified() },
		"0 to 65535":       func(c *GossipConfig) { c.TLSPort = 70000 },
		"1ms or more":      func(c *GossipConfig) { c.Pace = -time.Second },
		"host 1":           func(c *GossipConfig) { c.Seeds = []string{"a b"} },
	} {
		t.Run(want, func(t *testing.T) {
			config := onLoopback("member")
			spoil(&config)
			_, err := NewGossip(config)
			wantError(t, err, want)
		})
	}
}
