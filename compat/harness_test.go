package compat

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// shoal runs a command, and returns what it printed.
func shoal(t *testing.T, args ...string) string {
	t.Helper()
	var out, log strings.Builder
	if cli.Run(t.Context(), args, &out, &log) != 0 {
		t.Fatalf("shoal %s: %s", args[0], &log)
	}
	return strings.TrimSpace(out.String())
}

// startMember runs a manager or an agent on loopback, until stop or the end of the test.
func startMember(t *testing.T, args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	args = append(args, "--bind", "127.0.0.1", "--gossip-port", "0", "--tls-port", "0")
	var running sync.WaitGroup
	running.Go(func() {
		if cli.Run(ctx, args, io.Discard, t.Output()) != 0 {
			t.Errorf("shoal %s has failed", args[0])
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// openNode returns a data folder and the ID of its node.
func openNode(t *testing.T, path string) (*datadir.Dir, string) {
	t.Helper()
	dir, err := datadir.Open(path)
	must(t, err)
	key, err := dir.Key()
	must(t, err)
	return dir, identity.KeyID(key)
}

func openStore(t *testing.T, path string) *store.Store {
	t.Helper()
	dir, id := openNode(t, path)
	log, _ := logtest.NewNullLogger()
	s, err := store.Open(t.Context(), dir.Store(), id, log)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}
