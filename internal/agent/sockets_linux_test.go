package agent

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent/holder"
	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A socketNode is an agent that can make sockets, with a simulated engine.
type socketNode struct {
	runningAgent
	gossip atomic.Pointer[[]discovery.Entry]
}

func (n *socketNode) hearOf(managers ...discovery.Entry) { n.gossip.Store(&managers) }

func startSocketNode(t *testing.T, authority *identity.Authority, engineRoot string, wait time.Duration) *socketNode {
	t.Helper()
	engine, address := simengine.New(simengine.Options{Root: engineRoot}), filepath.Join(t.TempDir(), "e")
	server, listener := &http.Server{Handler: engine}, must(net.Listen("unix", address))
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) })

	folder := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	must(0, os.Mkdir(folder, 0o700))
	log, _ := test.NewNullLogger()
	held := holder.Attach(filepath.Join(folder, "holder.sock"), nil, log)
	n := new(socketNode)
	n.hearOf()
	n.runningAgent = startAgent(t, Config{
		Token: authority.Token(), Engine: must(ParseEngine("unix://" + address)),
		SocketsFolder: filepath.Join(folder, "sockets"), Holder: held,
		Managers: func() []discovery.Entry { return append([]discovery.Entry{}, *n.gossip.Load()...) },
	})
	n.uplink.wait = wait
	running.Go(func() { _ = n.KeepSockets(t.Context()) })
	t.Cleanup(func() { engine.Close(); _ = server.Close(); running.Wait(); held.Close() })
	return n
}

// A socketManager answers each connection, once its input has ended, with its name, the caller and that input.
type socketManager struct {
	runningAgent
	client *Client
}

func (m socketManager) entry() discovery.Entry { return discovery.Entry{ID: m.id, Addr: m.addr} }

func startSocketManager(t *testing.T, authority *identity.Authority, name string) socketManager {
	t.Helper()
	return startManagerWith(t, authority, func(_ context.Context, nodeID, path string, conn net.Conn) {
		input, _ := io.ReadAll(conn)
		_, _ = fmt.Fprintf(conn, "%s %s %s %s", name, nodeID, path, input)
	})
}

func startManagerWith(
	t *testing.T, authority *identity.Authority, handle func(context.Context, string, string, net.Conn),
) socketManager {
	t.Helper()
	key := identity.NewKey()
	client := NewClient(authority, key)
	agent := startAgentWith(t, Config{Key: key, Token: authority.Token()}, func(s *Server) {
		s.SetManager(client)
		s.ServeSockets(handle)
	})
	return socketManager{agent, client}
}

// callSocket sends input to a socket, ends it, and returns the whole answer.
func callSocket(t *testing.T, path, input string) string {
	t.Helper()
	conn := must(sockfile.Dial("unix", path))
	defer conn.Close()
	must(io.WriteString(conn, input))
	closeWrite(t, conn)
	return string(must(io.ReadAll(conn)))
}

func TestSocketLeadsToAManager(t *testing.T) {
	authority, _ := newCluster()
	node, manager := startSocketNode(t, authority, t.TempDir(), time.Minute), startSocketManager(t, authority, "primary")
	node.hearOf(startSocketManager(t, authority, "replica").entry(), manager.entry())

	if !must(manager.client.Introduce(t.Context(), node.id, node.addr, "")).Sockets {
		t.Error("the agent says that it makes no sockets")
	}
	for range 2 {
		path := must(manager.client.OpenSocket(t.Context(), node.id, node.addr))
		for _, input := range []string{"", "call", strings.Repeat("x", 1<<20)} {
			if got, want := callSocket(t, path, input), "primary "+node.id+" "+path+" "+input; got != want {
				t.Errorf("answer = %.400q, want %.400q", got, want)
			}
		}
	}
}

func TestAgentDialsAheadOnlyAfterACall(t *testing.T) {
	authority, _ := newCluster()
	node, manager := startSocketNode(t, authority, t.TempDir(), time.Minute), startSocketManager(t, authority, "primary")
	node.hearOf(manager.entry())
	path := must(manager.client.OpenSocket(t.Context(), node.id, node.addr))
	callSocket(t, path, "")
	must(0, (<-node.uplink.spare).conn.Close())
	select {
	case <-node.uplink.spare:
		t.Error("a second spare was dialled without a call")
	case <-time.After(200 * time.Millisecond):
	}
}

func TestAgentThatCannotMakeSocketsSaysSo(t *testing.T) {
	authority, client := newCluster()
	for cause, agent := range map[string]runningAgent{
		"runs in a container":   startSocketNode(t, authority, filepath.Join(t.TempDir(), "unseen"), 0).runningAgent,
		"an engine on its host": startAgent(t, Config{Token: authority.Token(), SocketsFolder: t.TempDir()}),
	} {
		if must(client.Introduce(t.Context(), agent.id, agent.addr, "")).Sockets {
			t.Errorf("%s: the agent says that it makes sockets", cause)
		}
		_, err := client.OpenSocket(t.Context(), agent.id, agent.addr)
		wantError(t, err, cause)
	}
}

// silentManager accepts connections and says nothing, like one that is paused.
func silentManager(t *testing.T) discovery.Entry {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return discovery.Entry{ID: "silent", Addr: listener.Addr().String()}
}

func TestSocketPassesOverManagersThatDoNotServe(t *testing.T) {
	authority, _ := newCluster()
	node, stopped := startSocketNode(t, authority, t.TempDir(), time.Minute), startSocketManager(t, authority, "stopped")
	old := startAgent(t, Config{Token: authority.Token()})
	path := must(stopped.client.OpenSocket(t.Context(), node.id, node.addr))
	node.hearOf(stopped.entry())
	callSocket(t, path, "") // The agent now has a spare connection to it, or soon will.
	stopped.stop()

	node.hearOf(stopped.entry(), silentManager(t), discovery.Entry{ID: old.id, Addr: old.addr},
		startManagerWith(t, authority, func(context.Context, string, string, net.Conn) {}).entry(),
		startManagerWith(t, authority, func(ctx context.Context, _, _ string, _ net.Conn) { <-ctx.Done() }).entry(),
		startSocketManager(t, must(identity.NewAuthority()), "foreign").entry(),
		startSocketManager(t, authority, "living").entry())
	began := time.Now()
	if got := callSocket(t, path, ""); !strings.HasPrefix(got, "living ") || time.Since(began) >= exchangeTimeout {
		t.Errorf("answer = %q after %s", got, time.Since(began))
	}
}

func TestSocketWaitsForAManager(t *testing.T) {
	authority, client := newCluster()
	node := startSocketNode(t, authority, t.TempDir(), time.Minute)
	conn := must(sockfile.Dial("unix", must(client.OpenSocket(t.Context(), node.id, node.addr))))
	defer conn.Close()
	closeWrite(t, conn)
	node.hearOf(startSocketManager(t, authority, "late").entry())
	if got := string(must(io.ReadAll(conn))); !strings.HasPrefix(got, "late ") {
		t.Errorf("answer = %q", got)
	}
}

func TestSocketDropsACallThatWasGivenUpWhileItWaited(t *testing.T) {
	authority, client := newCluster()
	node := startSocketNode(t, authority, t.TempDir(), time.Minute)
	conn := must(sockfile.Dial("unix", must(client.OpenSocket(t.Context(), node.id, node.addr))))
	must(io.WriteString(conn, "call"))
	must(0, conn.Close())
	inputs := make(chan []byte, 1)
	node.hearOf(startManagerWith(t, authority, func(_ context.Context, _, _ string, conn net.Conn) {
		input, _ := io.ReadAll(conn)
		inputs <- input
	}).entry())
	if input := <-inputs; len(input) > 0 {
		t.Errorf("the manager got %q", input)
	}
}

func TestSocketSaysWhyNoManagerAnswers(t *testing.T) {
	authority, client := newCluster()
	old := startAgent(t, Config{Token: authority.Token()})
	for cause, managers := range map[string][]discovery.Entry{
		"gossip shows none":     nil,
		"does not answer":       {silentManager(t)},
		"upgrade it":            {{ID: old.id, Addr: old.addr}},
		"not from this cluster": {startSocketManager(t, must(identity.NewAuthority()), "foreign").entry()},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			node := startSocketNode(t, authority, t.TempDir(), 2*time.Second)
			node.hearOf(managers...)
			answer := callSocket(t, must(client.OpenSocket(t.Context(), node.id, node.addr)), "GET / HTTP/1.0\r\n\r\n")
			if !strings.HasPrefix(answer, "HTTP/1.1 503") || !strings.Contains(answer, `{"message":`) ||
				!strings.Contains(answer, cause) {
				t.Errorf("answer = %q", answer)
			}
		})
	}
}

func TestStoppingAgentWaitsForAContainersCall(t *testing.T) {
	authority, client := newCluster()
	node := startSocketNode(t, authority, t.TempDir(), time.Minute)
	node.hearOf(startSocketManager(t, authority, "primary").entry())
	conn := must(sockfile.Dial("unix", must(client.OpenSocket(t.Context(), node.id, node.addr))))
	defer conn.Close()
	must(io.WriteString(conn, "call"))
	await.Equal(t, "whether a drain waits", true, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		node.Drain(ctx)
		return ctx.Err() != nil
	})
	closeWrite(t, conn)
	node.Drain(t.Context())
}

func TestNodeCertificateOpensOnlySockets(t *testing.T) {
	authority, _ := newCluster()
	manager := startSocketManager(t, authority, "primary")
	certs := []tls.Certificate{must(identity.NodeCertificate(identity.NewKey()))}

	control := must(dialNode(t.Context(), manager.id, manager.addr, controlProtocol, certs))
	defer control.Close()
	_, _ = io.WriteString(control, "GET "+introductionPath+" HTTP/1.0\r\n\r\n")
	if _, err := bufio.NewReader(control).ReadByte(); !isAlert(err, alertBadCertificate) {
		t.Errorf("a call to the agent: %v", err)
	}

	socket := must(dialNode(t.Context(), manager.id, manager.addr, socketProtocol, certs))
	defer socket.Close()
	if err := announce(t.Context(), socket, strings.Repeat("x", maxSocketPath+1)); err == nil {
		t.Errorf("a path that is too long: %v", err)
	}
}
