package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// onLoopback keeps a member off the network and clear of other tests' ports.
var onLoopback = []string{"--bind", "127.0.0.1", "--gossip-port", "0", "--tls-port", "0"}

// process is a command that runs in this process.
type process struct {
	stdout, stderr await.Output
	interrupt      context.CancelFunc
	done           chan struct{}
	status         int
}

func start(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithCancel(t.Context())
	p := &process{interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.status = Run(ctx, args, &p.stdout, &p.stderr)
	}()
	t.Cleanup(func() { <-p.done })
	return p
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) wantSuccess(t *testing.T) {
	t.Helper()
	await.Equal(t, "exited", true, p.exited)
	if p.status != 0 {
		t.Fatalf("exit status %d: %s", p.status, &p.stderr)
	}
}

func (p *process) wantFailure(t *testing.T, text string) {
	t.Helper()
	await.Equal(t, "exited", true, p.exited)
	if p.status == 0 || !strings.Contains(p.stderr.String(), text) {
		t.Errorf("exit status %d, want a failure with %q: %s", p.status, text, &p.stderr)
	}
}

func (p *process) stop(t *testing.T) {
	t.Helper()
	p.interrupt()
	p.wantSuccess(t)
}

// awaitMatch waits for a running command to write pattern, and returns its first group.
func (p *process) awaitMatch(t *testing.T, out *await.Output, pattern string) (group string) {
	t.Helper()
	await.NoError(t, func() error {
		if p.exited() {
			t.Fatalf("exited with status %d: %s", p.status, &p.stderr)
		}
		match := regexp.MustCompile(pattern).FindStringSubmatch(out.String())
		if match == nil {
			return fmt.Errorf("no %s in %q", pattern, out)
		}
		group = match[1]
		return nil
	})
	return group
}

// succeed runs a command to its end and returns what it printed.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	p := start(t, args...)
	p.wantSuccess(t)
	return strings.TrimSuffix(p.stdout.String(), "\n")
}

// newDir is t.TempDir with a name short enough to hold a socket.
func newDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "shoal") //nolint:usetesting // see above
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// manage is the command line of a manager that never touches this machine's engine.
func manage(dir string, args ...string) []string {
	return slices.Concat([]string{"manage", "--data-dir", dir, "--engine", "none", "--gateway", "off"}, onLoopback, args)
}

// join is the command line of an agent whose engine is absent.
func join(dir string, args ...string) []string {
	return slices.Concat([]string{"join", "--data-dir", dir, "--engine", absentEngine(dir)}, onLoopback, args)
}

func absentEngine(dir string) string { return "unix://" + dir + "/absent.sock" }

func startManager(t *testing.T, args []string) (p *process, dockerHost string) {
	t.Helper()
	p = start(t, args...)
	return p, p.awaitMatch(t, &p.stdout, `export DOCKER_HOST=(\S+)\n`)
}

func startAgent(t *testing.T, args []string) (p *process, tlsAddr string) {
	t.Helper()
	p = start(t, args...)
	return p, p.awaitMatch(t, &p.stderr, `tls="(\S+)"`)
}

// ping calls the Docker API at dockerHost, over TLS if config is not nil.
func ping(dockerHost string, config *tls.Config) error {
	network, address, _ := strings.Cut(dockerHost, "://")
	client := http.Client{Transport: &http.Transport{
		Dial:              func(_, _ string) (net.Conn, error) { return net.Dial(network, address) },
		TLSClientConfig:   config,
		ForceAttemptHTTP2: true,
		DisableKeepAlives: true,
	}}
	scheme := "http"
	if config != nil {
		scheme = "https"
	}
	response, err := client.Get(scheme + "://127.0.0.1/_ping")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.ProtoMajor != 1 {
		return fmt.Errorf("answered %s %s", response.Proto, response.Status)
	}
	return nil
}
