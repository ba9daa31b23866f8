package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// ReplaceSecrets gives the cluster a new CA, and with it new tokens. It revokes every context,
// since the old CA could forge them. CA is the fingerprint of the one that the caller means.
func (c *Cluster) ReplaceSecrets(ctx context.Context, ca string) (replaced report.Replacement, err error) {
	c.settingsMu.Lock()
	defer c.settingsMu.Unlock()
	agents, shared := c.config.Agents, c.config.Store
	// A manager whose removal was interrupted still gets the log, and would get the new secrets with it.
	if err := cmp.Or(c.checkCA(ca), shared.DismissRemoved(ctx), c.checkManagersAnswer()); err != nil {
		return replaced, err
	}
	if old := c.nodesWhose(ctx, func(i agent.Introduction, err error) bool { return err == nil && i.CA == identity.Fingerprint{} }); len(old) > 0 {
		return replaced, fault.Conflict("these nodes would refuse the new secrets, so upgrade Shoal on them first: %s", abridged(old))
	}
	succession, err := agents.Authority().NewSuccession()
	if err != nil {
		return replaced, err
	}
	for _, grant := range shared.Grants() {
		replaced.Revoked = append(replaced.Revoked, grant.Name)
	}
	// A caller that holds a context is cut off by the write, and the nodes must hear all the same.
	ctx = context.WithoutCancel(ctx)
	if err := shared.AddSuccession(ctx, succession); err != nil {
		return replaced, err
	}
	// An earlier attempt that failed may have been recorded after all, and the other managers take the first.
	agents.Advance(shared.Successions()...)
	replaced.CA = agents.Authority().Token().CA.String()
	replaced.Unreached = c.nodesWhose(ctx, func(i agent.Introduction, _ error) bool { return i.CA.String() != replaced.CA })
	return replaced, nil
}

// checkManagersAnswer keeps the new secrets from a manager that was lost and never removed.
func (c *Cluster) checkManagersAnswer() error {
	for _, m := range c.config.Store.Managers() {
		if m.Silent {
			return fault.Conflict("manager %s does not answer, and would get the new secrets when it returns: start it, or remove it with `docker node rm`", m.Name)
		}
	}
	return nil
}

// nodesWhose asks every agent about itself, and returns the names of the nodes whose answer matches.
func (c *Cluster) nodesWhose(ctx context.Context, matches func(agent.Introduction, error) bool) []string {
	names, _ := fanout.Map(c.engines.All(), roster.Concurrency, func(e *engine.Engine) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, labelsTimeout)
		defer cancel()
		if _, admitted := c.config.Store.Node(e.ID); admitted && matches(c.config.Agents.Introduce(ctx, e.ID, e.Status().Addr, "")) {
			return e.Name(), nil
		}
		return "", nil
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
