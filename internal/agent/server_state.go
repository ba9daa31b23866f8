package agent

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/moby/sys/atomicwriter"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

const (
	removalsPath = "/shoal/v1/removals"
	// keptRemovals bounds an agent's memory. Only those since the last backup are of use.
	keptRemovals = 1000
)

// facts is what the managers have told an agent.
type facts struct {
	// Lineage has the CA whose managers it obeys, and then those that this one has replaced.
	Lineage []identity.Fingerprint `json:"lineage"`
	// Removals are kept for a manager that is restored from an older backup.
	Removals []identity.Removal `json:"removals"`
}

// trust is whose managers an agent obeys, until replaced is closed.
type trust struct {
	ca       identity.Fingerprint
	toldBy   string // the ID of the manager that first showed the CA to this process, if one did
	replaced <-chan struct{}
}

// memory keeps an agent's facts across restarts. It is safe for concurrent use.
type memory struct {
	file string // empty if they are not to be kept
	log  logrus.FieldLogger

	mu       sync.Mutex // guards all below
	facts    facts
	toldBy   string
	replaced chan struct{}
}

// openMemory goes by the token's CA unless the file shows that it has been replaced. So a new
// token moves an agent to another cluster, or past a replacement that it has missed.
func openMemory(file string, tokenCA identity.Fingerprint, log logrus.FieldLogger) (*memory, error) {
	m := &memory{file: file, log: log, replaced: make(chan struct{})}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &m.facts)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w: remove it, and give an agent the URL that `shoal token` prints now", file, err)
	}
	if !slices.Contains(m.facts.Lineage, tokenCA) {
		m.facts.Lineage = []identity.Fingerprint{tokenCA}
	}
	return m, nil
}

func (m *memory) trust() trust {
	m.mu.Lock()
	defer m.mu.Unlock()
	return trust{m.facts.Lineage[0], m.toldBy, m.replaced}
}

// follow moves to a CA that has replaced the present one, and ignores any other.
func (m *memory) follow(ca *x509.Certificate, toldBy string) {
	lineage := identity.Lineage(ca)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(lineage[1:], m.facts.Lineage[0]) {
		return
	}
	close(m.replaced)
	m.facts.Lineage, m.toldBy, m.replaced = lineage, toldBy, make(chan struct{})
	m.log.Info("The cluster's secrets have been replaced: managers that have only the old ones are refused from now on")
	m.save()
}

func (m *memory) removals() []identity.Removal {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.facts.Removals
}

func (m *memory) addRemoval(removal identity.Removal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := m.facts.Removals
	m.facts.Removals = slices.Concat(kept[max(len(kept)+1-keptRemovals, 0):], []identity.Removal{removal})
	m.save()
}

// save only warns of a failure, since a node with a full disk must go on obeying its managers.
func (m *memory) save() {
	if m.file == "" {
		return
	}
	data, _ := json.Marshal(m.facts) // it has only strings and bytes
	if err := atomicwriter.WriteFile(m.file, data, 0o600); err != nil {
		m.log.WithError(err).Warn("Cannot record what a manager has said: free the disk before the agent restarts")
	}
}

// TellRemoval has the agent of the node with the given ID, at addr, remember that another
// node, or its own, was removed.
func (c *Client) TellRemoval(ctx context.Context, id, addr, removedID string) error {
	return c.ask(ctx, id, addr, http.MethodPost, removalsPath, c.Authority().SealRemoval(removedID), &struct{}{})
}

func (s *Server) rememberRemoval(w http.ResponseWriter, r *http.Request) {
	answerQuestion(w, r, func(removal identity.Removal) struct{} {
		s.memory.addRemoval(removal)
		return struct{}{}
	})
}
