package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"
)

// A HostSpec says what a host runs.
type HostSpec struct {
	Engine Engine
	// Labels are the engine's, as key=value.
	Labels []string
	// TCP makes the engine listen at [Host.TCPAddr] too, without TLS.
	TCP bool
}

// A Host is a machine with a Docker engine. The engine trusts registries on the lab's network without TLS.
type Host struct {
	*Machine
	Spec HostSpec

	engine *Process
}

const enginePort = 2375

func (l *Lab) addHost(ctx context.Context, spec HostSpec) error {
	h, err := l.AddBareHost(ctx, fmt.Sprintf("node-%d", len(l.Hosts)+1))
	if err != nil {
		return err
	}
	h.Spec = spec
	return h.writeEngineConfig(ctx)
}

// AddBareHost appends a host with no engine to [Lab.Hosts]: for a manager that can be cut off, or for
// an engine that the caller serves at [Host.Socket].
func (l *Lab) AddBareHost(ctx context.Context, name string) (*Host, error) {
	m, err := l.newMachine(name, Addr(byte(11+len(l.Hosts))), l.hostLifeline)
	if err != nil {
		return nil, err
	}
	h := &Host{Machine: m}
	l.Hosts = append(l.Hosts, h)
	return h, h.plugIn(ctx)
}

// Socket returns the path of the engine's socket, which works inside the lab and outside it.
func (h *Host) Socket() string { return filepath.Join(h.Dir, "docker.sock") }

// EngineURL returns the socket as a value for DOCKER_HOST.
func (h *Host) EngineURL() string { return "unix://" + h.Socket() }

// TCPAddr returns where the engine listens on the lab's network, if its spec asks for that.
func (h *Host) TCPAddr() string { return netip.AddrPortFrom(h.addr, enginePort).String() }

// Client returns a client of the engine, for the caller to close.
func (h *Host) Client() (*client.Client, error) {
	return client.NewClientWithOpts(client.WithHost(h.EngineURL()), client.WithAPIVersionNegotiation())
}

// Boot starts the engine again after Crash, and waits until it answers.
func (h *Host) Boot(ctx context.Context) error {
	if h.engine != nil {
		return errors.New("the engine of " + h.Name + " is running")
	}
	engine, err := h.Client()
	if err != nil {
		return err
	}
	defer engine.Close()
	if h.engine, err = h.start("engine", h.engineCommand()); err != nil {
		return err
	}
	return h.engine.Await(ctx, func(ctx context.Context) error {
		_, err := engine.Ping(ctx)
		return err
	})
}

// Crash kills the engine with all its containers, as a power cut would. The host's other processes go on.
func (h *Host) Crash() {
	if h.engine == nil {
		return
	}
	h.engine.signal(os.Kill)
	h.thaw()
	<-h.engine.exited
	h.engine = nil
}

// thaw lets paused containers die, which with cgroup v1 they otherwise do not.
func (h *Host) thaw() {
	states, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup/freezer", h.cgroup(), "*", "freezer.state"))
	for _, state := range states {
		_ = os.WriteFile(state, []byte("THAWED"), 0) // fails only if the container has gone
	}
}

func (h *Host) load(ctx context.Context, archive []byte) error {
	engine, err := h.Client()
	if err != nil {
		return err
	}
	defer engine.Close()
	loaded, err := engine.ImageLoad(ctx, bytes.NewReader(archive))
	if err == nil {
		defer loaded.Body.Close()
		err = jsonmessage.DisplayJSONMessagesStream(loaded.Body, io.Discard, 0, false, nil)
	}
	if err != nil {
		return fmt.Errorf("load %s on %s: %w", Image, h.Name, err)
	}
	return nil
}
