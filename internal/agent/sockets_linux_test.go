package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A socketNode is an agent that can make sockets, with a simulated engine.
type socketNode struct {
	runningAgent
	gossip atomic.Pointer[[]discovery.Entry]
}

func (n *socketNode) hearOf(managers ...discovery.Entry) { n.gossip.Store(&managers) }

func startSocketNode(t *testing.T, authority *identity.Authority, engineRoot string) *socketNode {
	t.Helper()
	engine, address := simengine.New(simengine.Options{Root: engineRoot}), filepath.Join(t.TempDir(), "e")
	server, listener := &http.Server{Handler: engine}, must(net.Listen("unix", address))
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) })

	n := new(socketNode)
	n.hearOf()
	n.runningAgent = startAgent(t, Config{
		Token: authority.Token(), Engine: must(ParseEngine("unix://" + address)),
		SocketsFolder: filepath.Join(t.TempDir(), strings.Repeat("long", 40), "sockets"),
		Managers:      func() []discovery.Entry { return append([]discovery.Entry{}, *n.gossip.Load()...) },
	})
	running.Go(func() { _ = n.KeepSockets(t.Context()) })
	t.Cleanup(func() { engine.Close(); _ = server.Close(); running.Wait() })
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
	key := identity.NewKey()
	client := NewClient(authority, key)
	agent := startAgentWith(t, Config{Key: key, Token: authority.Token()}, func(s *Server) {
		s.SetManager(client)
		s.ServeSockets(func(_ context.Context, nodeID, path string, conn net.Conn) {
			input, _ := io.ReadAll(conn)
			_, _ = fmt.Fprintf(conn, "%s %s %s %s", name, nodeID, path, input)
		})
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
	node, manager := startSocketNode(t, authority, t.TempDir()), startSocketManager(t, authority, "primary")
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
