package manager

import (
	"context"
	"errors"
	"fmt"

	"github.com/moby/sys/atomicwriter"

	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// The join token is derived from the cluster's secrets and a rotation, which is a name that
// `shoal token --rotate` changes in the store. Each manager copies the rotation to its data
// folder, so that `shoal token` works without asking a running manager.

// firstRotation returns the rotation with which the manager starts. That is the store's, or the data
// folder's if the store may know less.
func (g *gossipManager) firstRotation(ctx context.Context, shared *store.Store) (string, error) {
	kept, err := g.Home.Rotation()
	_, restored := shared.Restored()
	switch {
	case shared.Raft.Term() == nil: // the store has yet to catch up with the other managers
		return kept, err
	case kept != "" && shared.Access.Rotation() == "" && !restored:
		// The store was lost and founded again. That must not make the first token valid again.
		return kept, shared.Access.PutRotation(ctx, kept)
	}
	return shared.Access.Rotation(), nil
}

// followRotations keeps the manager's secrets and its published token up to date with the store,
// until ctx ends. Rotation names the token that is already published.
func (g *gossipManager) followRotations(ctx context.Context, shared *store.Store, rotation string) error {
	var successions []identity.Succession
	changed := func() bool {
		primary, _ := shared.Raft.Primary() // until there is one, the store may be behind the data folder
		return primary != "" && (shared.Access.Rotation() != rotation || len(shared.Access.Successions()) > len(successions))
	}
	for shared.Raft.Await(ctx, changed) == nil {
		rotation, successions = shared.Access.Rotation(), shared.Access.Successions()
		if err := errors.Join(g.adoptSecrets(successions), g.publishToken(rotation)); err != nil {
			g.Log.WithError(err).
				Error("Cannot keep the new token, so this machine gives out the void one until its manager restarts")
		}
	}
	return nil
}

// adoptSecrets switches to the secrets that the successions lead to, and saves them.
func (g *gossipManager) adoptSecrets(successions []identity.Succession) error {
	g.agents.Advance(successions...)
	authority := g.agents.Authority()
	g.Agent.Follow(authority.Certificate())
	return member.DataDirError(g.Home.Keep(authority))
}

// publishToken saves the rotation for `shoal token`, and the join URL in any join file.
func (g *gossipManager) publishToken(rotation string) error {
	if err := g.Home.KeepRotation(rotation); err != nil || g.joinFile == "" {
		return member.DataDirError(err)
	}
	if err := atomicwriter.WriteFile(g.joinFile, []byte(g.joinURL(rotation)+"\n"), 0o600); err != nil {
		return fmt.Errorf("--join-file: %w", err)
	}
	return nil
}

func (g *gossipManager) joinURL(rotation string) string {
	return member.JoinURL(g.agents.Authority().RotatedToken(rotation), g.Address)
}
