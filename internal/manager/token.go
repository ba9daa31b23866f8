package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// readJoinFile returns the URL in an agent's --join-file.
func readJoinFile(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--join-file: %w", err)
	}
	url := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if !isGossipURL(url) {
		return "", fmt.Errorf("--join-file: %s does not hold the gossip:// URL that `shoal token` prints", path)
	}
	return url, nil
}

// publishToken puts the present join token where `shoal token` and agents find it. JoinFile may be empty.
func (g *gossipManager) publishToken(rotation, joinFile string) error {
	if err := g.home.KeepRotation(rotation); err != nil || joinFile == "" {
		return dataDirError(err)
	}
	if err := atomicwriter.WriteFile(joinFile, []byte(g.joinURL(rotation)+"\n"), 0o600); err != nil {
		return fmt.Errorf("--join-file: %w", err)
	}
	return nil
}

func (g *gossipManager) joinURL(rotation string) string {
	return joinURL(g.agents.Authority().RotatedToken(rotation), g.endpoint.Address)
}

// followRotations is the part that takes up new secrets, and publishes each token after the
// one with the given rotation.
func (g *gossipManager) followRotations(shared *store.Store, rotation, joinFile string) part {
	return func(ctx context.Context) error {
		var successions []identity.Succession
		changed := func() bool {
			primary, _ := shared.Primary() // until there is one, the store may be behind the folder
			return primary != "" && (shared.Rotation() != rotation || len(shared.Successions()) > len(successions))
		}
		for shared.Await(ctx, changed) == nil {
			rotation, successions = shared.Rotation(), shared.Successions()
			if err := errors.Join(g.advance(successions), g.publishToken(rotation, joinFile)); err != nil {
				g.log.WithError(err).Error("Cannot keep the new token, so this machine gives out the void one until its manager restarts")
			}
		}
		return nil
	}
}

// advance has the manager use and keep the secrets that the successions lead to.
func (g *gossipManager) advance(successions []identity.Succession) error {
	g.agents.Advance(successions...)
	authority := g.agents.Authority()
	g.agent.Follow(authority.Certificate())
	return dataDirError(g.home.Keep(authority))
}

// invite publishes the join token, and returns its rotation. It shows the join line to a
// person, but never to a file or a journal.
func (m *manager) invite(ctx context.Context, shared *store.Store) (rotation string, err error) {
	if rotation, err = m.presentRotation(ctx, shared); err != nil {
		return "", dataDirError(err)
	}
	if err := m.gossip.publishToken(rotation, m.joinFile); err != nil {
		return "", err
	}
	m.log.Infof("To add a machine, run `shoal token --data-dir %s` here, and `shoal join` there with what it prints", shellQuote(m.home.Path()))
	if isTerminal(m.stdout) {
		_ = m.println("shoal join " + shellQuote(m.gossip.joinURL(rotation)))
	}
	return rotation, nil
}

// presentRotation takes the folder's word where the store may know less.
func (m *manager) presentRotation(ctx context.Context, shared *store.Store) (string, error) {
	kept, err := m.home.Rotation()
	_, restored := shared.Restored()
	switch {
	case shared.Term() == nil: // the store has yet to catch up
		return kept, err
	case kept != "" && shared.Rotation() == "" && !restored:
		// The store was lost and founded anew, which must not bring the first token back.
		return kept, shared.PutRotation(ctx, kept)
	}
	return shared.Rotation(), nil
}
