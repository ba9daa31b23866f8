package agent

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/moby/sys/atomicwriter"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// maxRemovals bounds the removals that an agent keeps. Only those since the last backup are of any use.
const maxRemovals = 1000

// stateFile is what the managers have told an agent, as it is saved.
type stateFile struct {
	// Lineage starts with the CA whose managers the agent accepts, and goes on with the CAs that this one has replaced.
	Lineage []identity.Fingerprint `json:"lineage"`
	// Removals are kept so that a manager which is restored from an older backup can learn of them.
	Removals []identity.Removal `json:"removals"`
}

// trust says whose managers an agent accepts. It holds until replaced is closed.
type trust struct {
	ca       identity.Fingerprint
	toldBy   string // the ID of the manager that first showed this process the CA, if one did
	replaced <-chan struct{}
}

// savedState keeps what the managers have told an agent, across its restarts. It is safe for concurrent use.
type savedState struct {
	file string // empty if nothing is to be saved
	log  logrus.FieldLogger

	mu       sync.Mutex // guards all below
	saved    stateFile
	toldBy   string
	replaced chan struct{}
}

// openState trusts the join token's CA, unless the file shows that this CA has been replaced. So a new token can move
// an agent to another cluster, or past a replacement of the CA that the agent has missed.
func openState(file string, tokenCA identity.Fingerprint, log logrus.FieldLogger) (*savedState, error) {
	s := &savedState{file: file, log: log, replaced: make(chan struct{})}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &s.saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w: remove it, and give an agent the URL that `shoal token` prints now", file, err)
	}
	if !slices.Contains(s.saved.Lineage, tokenCA) {
		s.saved.Lineage = []identity.Fingerprint{tokenCA}
	}
	return s, nil
}

func (s *savedState) trust() trust {
	s.mu.Lock()
	defer s.mu.Unlock()
	return trust{s.saved.Lineage[0], s.toldBy, s.replaced}
}

// follow switches to the given CA if that has replaced the present one, and otherwise does nothing.
func (s *savedState) follow(ca *x509.Certificate, toldBy string) {
	lineage := identity.Lineage(ca)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(lineage[1:], s.saved.Lineage[0]) {
		return
	}
	close(s.replaced)
	s.saved.Lineage, s.toldBy, s.replaced = lineage, toldBy, make(chan struct{})
	s.log.Info("The cluster's secrets have been replaced: managers that have only the old ones are refused from now on")
	s.save()
}

func (s *savedState) removals() []identity.Removal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved.Removals
}

func (s *savedState) addRemoval(removal identity.Removal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.saved.Removals
	s.saved.Removals = slices.Concat(kept[max(len(kept)+1-maxRemovals, 0):], []identity.Removal{removal})
	s.save()
}

// save only logs a failure, since a node with a full disk must go on serving its managers. The caller holds s.mu.
func (s *savedState) save() {
	if s.file == "" {
		return
	}
	data, _ := json.Marshal(s.saved) // Strings and bytes always encode.
	if err := atomicwriter.WriteFile(s.file, data, 0o600); err != nil {
		s.log.WithError(err).Warn("Cannot record what a manager has said: free the disk before the agent restarts")
	}
}
