package agent

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// must is for set-up that has no reason to fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func newCluster() (*identity.Authority, *Client) {
	authority := must(identity.NewAuthority())
	return authority, NewClient(authority, identity.NewKey())
}

// testSilence takes the place of longestSilence.
const testSilence = 3 * time.Second

type runningAgent struct {
	*Server
	addr string
	stop func()
}

func startAgent(t *testing.T, config Config, peers ...Peers) runningAgent {
	t.Helper()
	return startAgentWith(t, config, func(server *Server) {
		for _, p := range peers {
			server.SetPeers(p)
		}
	})
}

// startAgentWith calls prepare before the server serves.
func startAgentWith(t *testing.T, config Config, prepare func(*Server)) runningAgent {
	t.Helper()
	if config.Key == nil {
		config.Key = identity.NewKey()
	}
	config.Log, _ = test.NewNullLogger()
	server, listener := must(NewServer(config)), must(net.Listen("tcp", "127.0.0.1:0"))
	server.silence = testSilence
	prepare(server)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	stop := func() { cancel(); serving.Wait() }
	t.Cleanup(stop)
	return runningAgent{server, listener.Addr().String(), stop}
}

// startEngine hands each connection to handle, and then closes it.
func startEngine(t *testing.T, network string, handle func(net.Conn)) *Engine {
	t.Helper()
	address := "127.0.0.1:0"
	if network == "unix" {
		address = filepath.Join(t.TempDir(), "e")
	}
	listener := must(net.Listen(network, address))
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { handle(conn); _ = conn.Close() })
		}
	})
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	return must(ParseEngine(network + "://" + listener.Addr().String()))
}

func dialEngine(t *testing.T, client *Client, agent runningAgent) net.Conn {
	t.Helper()
	conn, err := client.DialEngine(t.Context(), agent.id, agent.addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func closeWrite(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		t.Fatal(err)
	}
}

func TestParseEngineRefuses(t *testing.T) {
	for _, url := range []string{"", "/run/engine.sock", "unix://", "tcp://host", "ssh://host:22"} {
		_, err := ParseEngine(url)
		wantError(t, err, "neither")
	}
}

func TestHalfClose(t *testing.T) {
	for _, network := range []string{"unix", "tcp"} {
		t.Run(network, func(t *testing.T) {
			authority, client := newCluster()
			engine := startEngine(t, network, func(conn net.Conn) {
				input, _ := io.ReadAll(conn)
				_, _ = io.WriteString(conn, strings.ToUpper(string(input)))
			})
			conn := dialEngine(t, client, startAgent(t, Config{Token: authority.Token(), Engine: engine}))

			must(io.WriteString(conn, "not http"))
			closeWrite(t, conn)
			if got, err := io.ReadAll(conn); err != nil || string(got) != "NOT HTTP" {
				t.Errorf("output after the end of input = %q, %v", got, err)
			}
		})
	}
}

func TestStopEndsQuietStreams(t *testing.T) {
	authority, client := newCluster()
	inputEnded := make(chan struct{})
	engine := startEngine(t, "unix", func(conn net.Conn) {
		_, _ = io.Copy(io.Discard, conn)
		close(inputEnded)
		<-t.Context().Done()
	})
	agent := startAgent(t, Config{Token: authority.Token(), Engine: engine})
	conn := dialEngine(t, client, agent)
	closeWrite(t, conn)
	<-inputEnded

	agent.stop()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the stream is still open")
	}
}

func TestUnreachableEngine(t *testing.T) {
	authority, client := newCluster()
	socket := filepath.Join(t.TempDir(), "absent")
	agent := startAgent(t, Config{Token: authority.Token(), Engine: must(ParseEngine("unix://" + socket))})
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return client.DialEngine(ctx, agent.id, agent.addr)
	}}

	for _, upload := range []string{"", strings.Repeat("x", 4<<20)} {
		request := must(http.NewRequest(http.MethodPost, "http://engine/images/load", strings.NewReader(upload)))
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		var body struct{ Message string }
		err = json.NewDecoder(response.Body).Decode(&body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode != http.StatusBadGateway ||
			response.Header.Get(UnreachableHeader) != "1" || !strings.Contains(body.Message, socket) {
			t.Errorf("answer = %s %v %q (error %v)", response.Status, response.Header, body.Message, err)
		}
	}
}

func TestIntroduce(t *testing.T) {
	authority, client := newCluster()
	labels := map[string]string{"zone": "eu", "long": strings.Repeat("x", 1<<20)}
	outdated := authority.Token()
	outdated.Admission[0]++

	for token, invited := range map[identity.Token]bool{authority.Token(): true, outdated: false} {
		agent := startAgent(t, Config{Token: token, Labels: labels})
		got, err := client.Introduce(t.Context(), agent.id, agent.addr, "")
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(Introduction{Labels: labels, Invited: invited, CA: token.CA}, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		if agent.Contact() != Unadmitted {
			t.Error("the agent did not note the manager's call")
		}
	}
}

func TestSilentClientDelaysNobody(t *testing.T) {
	authority, client := newCluster()
	agent := startAgent(t, Config{Token: authority.Token()})
	silent := must(net.Dial("tcp", agent.addr))
	defer silent.Close()
	if _, err := client.Introduce(t.Context(), agent.id, agent.addr, ""); err != nil {
		t.Error(err)
	}
}

func TestFailuresReadClearly(t *testing.T) {
	authority, client := newCluster()

	withoutProtocol := startAgent(t, Config{Token: authority.Token()})
	_, err := client.DialEngine(t.Context(), withoutProtocol.id, withoutProtocol.addr)
	wantError(t, err, "same version of Shoal")

	foreign := startAgent(t, Config{Token: must(identity.NewAuthority()).Token()})
	_, err = client.Introduce(t.Context(), foreign.id, foreign.addr, "")
	wantError(t, err, "this cluster's token")

	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	_, err = client.Introduce(t.Context(), foreign.id, web.Listener.Addr().String(), "")
	wantError(t, err, "other than a Shoal agent")
}

func TestHasTwinAt(t *testing.T) {
	authority, _ := newCluster()
	start := func(key ed25519.PrivateKey) runningAgent {
		return startAgent(t, Config{Key: key, Token: authority.Token()})
	}
	key := identity.NewKey()
	self := start(key)
	for name, test := range map[string]struct {
		addr string
		want bool
	}{
		"a copy":       {start(key).addr, true},
		"itself":       {self.addr, false},
		"another node": {start(identity.NewKey()).addr, false},
	} {
		if got := self.HasCloneAt(t.Context(), test.addr); got != test.want {
			t.Errorf("%s: twin = %t, want %t", name, got, test.want)
		}
	}
}

func TestAwaitManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, logged := test.NewNullLogger()
		engine := must(ParseEngine("unix://" + t.TempDir() + "/absent"))
		server := must(NewServer(Config{Key: identity.NewKey(), Engine: engine, Log: log}))
		advertised := netip.MustParseAddrPort("192.0.2.1:7951")

		var hasManager atomic.Bool
		time.AfterFunc(time.Hour, func() { hasManager.Store(true) })
		start := time.Now()
		server.AwaitManager(t.Context(), hasManager.Load, advertised)
		if waited := time.Since(start); waited < time.Hour+firstDialTimeout-time.Second {
			t.Errorf("warned after %s, before a manager had its chance", waited)
		}
		const want = "192.0.2.1 (--advertise) on TCP port 7951"
		if got := logged.LastEntry().Message; !strings.Contains(got, want) {
			t.Errorf("warning = %q, want one with %q", got, want)
		}

		logged.Reset()
		server.contacts.countUse(1)
		server.AwaitManager(t.Context(), hasManager.Load, advertised)
		if entry := logged.LastEntry(); entry != nil {
			t.Errorf("warned although dialled: %s", entry.Message)
		}
	})
}
