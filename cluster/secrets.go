package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Secrets changes the secrets by which machines join and recognise each other. Each change names the CA that its
// caller means, by fingerprint, so that a command that reaches the wrong cluster changes nothing.
type Secrets struct {
	store   *store.Store
	engines *view.Roster
	agents  *agent.Client // nil for a list or a file
	adminMu *sync.Mutex
}

// RotateToken replaces the join token by a new one, and returns the name of the rotation.
func (s *Secrets) RotateToken(ctx context.Context, ca string) (string, error) {
	return s.changeToken(ctx, ca, rand.Text())
}

// ReinstateToken is RotateToken, but to the join token that a restore or a recovery has voided.
func (s *Secrets) ReinstateToken(ctx context.Context, ca string) (string, error) {
	restoration, restored := s.store.Restored()
	if !restored {
		return "", fault.Invalid("the cluster has not been restored or recovered, " +
			"so there is no join token to reinstate")
	}
	return s.changeToken(ctx, ca, restoration.Rotation)
}

func (s *Secrets) changeToken(ctx context.Context, ca, rotation string) (string, error) {
	if err := s.checkCA(ca); err != nil {
		return "", err
	}
	return rotation, s.store.Access.PutRotation(ctx, rotation)
}

// checkCA fails unless the fingerprint is that of the cluster's present CA.
func (s *Secrets) checkCA(ca string) error {
	switch {
	case s.agents == nil:
		return fault.Invalid("a manager of a list or a file has no join token")
	case ca != s.agents.Authority().Token().CA.String():
		return fault.Invalid("this manager is of another cluster than the data folder: name the right one with -H")
	}
	return nil
}

// Replace gives the cluster a new CA, and with it new tokens. It revokes every context,
// since the old CA could forge them.
func (s *Secrets) Replace(ctx context.Context, ca string) (replaced report.Replacement, err error) {
	s.adminMu.Lock()
	defer s.adminMu.Unlock()
	agents, shared := s.agents, s.store
	// A manager whose removal was interrupted still gets the log, and would get the new secrets with it.
	if err := cmp.Or(s.checkCA(ca), shared.Managers.DismissRemoved(ctx), s.checkManagersAnswer()); err != nil {
		return replaced, err
	}
	tooOld := func(i agent.Introduction, err error) bool { return err == nil && i.CA == identity.Fingerprint{} }
	if old := s.nodesWhose(ctx, tooOld); len(old) > 0 {
		return replaced, fault.Conflict("these nodes would refuse the new secrets, so upgrade Shoal on them first: %s",
			abridged(old))
	}
	succession, err := agents.Authority().NewSuccession()
	if err != nil {
		return replaced, err
	}
	for _, grant := range shared.Access.Grants() {
		replaced.Revoked = append(replaced.Revoked, grant.Name)
	}
	// A caller that holds a context is cut off by this write, but the nodes must still be told.
	ctx = context.WithoutCancel(ctx)
	if err := shared.Access.AddSuccession(ctx, succession); err != nil {
		return replaced, err
	}
	// An earlier attempt that failed may have been recorded after all, and the other managers take the first.
	agents.Advance(shared.Access.Successions()...)
	replaced.CA = agents.Authority().Token().CA.String()
	hasOldCA := func(i agent.Introduction, _ error) bool { return i.CA.String() != replaced.CA }
	replaced.Unreached = s.nodesWhose(ctx, hasOldCA)
	return replaced, nil
}

// checkManagersAnswer keeps the new secrets from a manager that was lost and never removed.
func (s *Secrets) checkManagersAnswer() error {
	for _, m := range s.store.Managers.All() {
		if m.Silent {
			return fault.Conflict("manager %s does not answer, and would get the new secrets when it returns: "+
				"start it, or remove it with `docker node rm`", m.Name)
		}
	}
	return nil
}

// nodesWhose asks every agent about itself, and returns the names of the nodes whose answer matches.
func (s *Secrets) nodesWhose(ctx context.Context, matches func(agent.Introduction, error) bool) []string {
	names, _ := fanout.Map(s.engines.All(), view.Concurrency, func(e *view.Engine) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, agentTimeout)
		defer cancel()
		_, admitted := s.store.Nodes.Get(e.ID)
		if admitted && matches(s.agents.Introduce(ctx, e.ID, e.Status().Addr, "")) {
			return e.Name(), nil
		}
		return "", nil
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
