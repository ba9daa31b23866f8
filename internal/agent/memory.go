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

	"github.com/shoal-cluster/shoal/internal/identity"
)

const (
	removalsPath = "/shoal/v1/removals"
	// keptRemovals bounds an agent's memory. Only those since the last backup are of use.
	keptRemovals = 1000
)

// facts is what the managers have told an agent since its token was made.
type facts struct {
	// CA is the one whose managers it obeys: its token's, or the latest to have replaced that.
	CA identity.Fingerprint `json:"ca"`
	// Removals are kept for a manager that is restored from an older backup.
	Removals []identity.Removal `json:"removals"`
}

// memory keeps an agent's facts across restarts. It is safe for concurrent use.
type memory struct {
	file string // empty if they are not to be kept
	log  logrus.FieldLogger

	mu    sync.Mutex
	facts facts
}

func openMemory(file string, ca identity.Fingerprint, log logrus.FieldLogger) (*memory, error) {
	m := &memory{file: file, log: log, facts: facts{CA: ca}}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &m.facts)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: remove it, and give the agent the URL that `shoal token` prints now", file, err)
	}
	return m, nil
}

func (m *memory) recall() facts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.facts
}

// follow moves to a CA that has replaced the present one, and ignores any other.
func (m *memory) follow(ca *x509.Certificate) {
	lineage := identity.Lineage(ca)
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(lineage[1:], m.facts.CA) {
		m.facts.CA = lineage[0]
		m.log.Info("The cluster's secrets have been replaced: managers that have only the old ones are refused from now on")
		m.save()
	}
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

// Follow has the server obey only the given CA's managers, if that CA has replaced the present one.
func (s *Server) Follow(ca *x509.Certificate) { s.memory.follow(ca) }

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
