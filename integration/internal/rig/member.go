package rig

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// A Member is a manager or an agent. Its fields may be changed between Stop and Start.
type Member struct {
	*Process // the latest run
	Dir      string
	Gossip   netip.AddrPort
	Args     []string // further arguments
	Release  *Release // nil to run the present code
	Host     *Host    // what it measures, unless it runs a Release

	t *testing.T
}

func newMember(t *testing.T, args []string) Member {
	t.Helper()
	return Member{Dir: NewDir(t), Gossip: NewAddress(t), Args: args, Host: new(Host), t: t}
}

func (m *Member) start(command ...string) {
	place := []string{
		"--data-dir", m.Dir, "--bind", m.Gossip.Addr().String(), "--gossip-port", m.gossipPort(), "--tls-port", "0",
	}
	shoal := m.Host.shoal
	if m.Release != nil {
		shoal = m.Release.Shoal
	}
	m.Process = shoal(m.t, slices.Concat(command, place, m.Args)...)
}

var tlsAddr = regexp.MustCompile(`tls="(\S+)"`)

// TLSAddr returns the address that managers dial, which is new with each Start.
func (m *Member) TLSAddr() string {
	m.t.Helper()
	m.AwaitLog("Listening for members")
	return tlsAddr.FindStringSubmatch(m.Log())[1]
}

func (m *Member) gossipPort() string { return strconv.Itoa(int(m.Gossip.Port())) }

// A Manager is `shoal manage`, and a client of its socket.
type Manager struct {
	Member
	*Client
}

// NewManager prepares a manager, with no engine unless args has one. It founds a
// gossip cluster unless args has a DISCOVERY.
func NewManager(t *testing.T, args ...string) *Manager {
	t.Helper()
	m := &Manager{Member: newMember(t, args)}
	m.Client = Dial(t, m.socket(), nil)
	return m
}

// Start runs the manager, and returns when it accepts clients.
func (m *Manager) Start() {
	m.Member.t.Helper()
	m.start("manage", "--engine", "none", "--gateway", "off", "-H", m.socket())
	m.awaitText(&m.stdout, "export DOCKER_HOST=")
}

// JoinURL returns the URL for agents. The manager need never have run.
func (m *Manager) JoinURL() string {
	m.Member.t.Helper()
	return Shoal(m.Member.t, "create", "--data-dir", m.Dir, "--advertise", m.Gossip.Addr().String(),
		"--gossip-port", m.gossipPort()).Output()
}

func (m *Manager) socket() string { return "unix://" + filepath.Join(m.Dir, "shoal.sock") }

// An Agent is `shoal join`.
type Agent struct {
	Member
	url    string
	engine *Engine
}

// NewAgent prepares an agent for the engine.
func NewAgent(t *testing.T, url string, engine *Engine, args ...string) *Agent {
	t.Helper()
	// An agent that does not find this folder takes the engine's files for out of its sight.
	Check(t, os.MkdirAll(engine.Root, 0o700))
	return &Agent{Member: newMember(t, args), url: url, engine: engine}
}

// Start runs the agent, and returns when it listens: it may not have joined yet.
func (a *Agent) Start() {
	a.t.Helper()
	a.start("join", a.url, "--engine", a.engine.URL())
	a.AwaitLog("Listening for members")
}

// Join is NewAgent and Start.
func Join(t *testing.T, url string, engine *Engine, args ...string) *Agent {
	t.Helper()
	a := NewAgent(t, url, engine, args...)
	a.Start()
	return a
}
