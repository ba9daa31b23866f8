package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	// askTimeout bounds one call to a node.
	askTimeout = 3 * time.Second
	// certificateNotice is how long before it expires a certificate is reported.
	certificateNotice = 30 * 24 * time.Hour
)

// Cluster is a cluster as one manager knows it.
type Cluster struct {
	Store    *store.Store
	Networks *networks.Service
	Engines  *view.Roster
	Gossip   *discovery.Gossip // nil for a list or a file, as is Agents
	Agents   *agent.Client
	Fabric   *fabric.Fabric // nil without an overlay
	// Certificates are the operator's own, by the flag that named each.
	Certificates map[string]*x509.Certificate
	// HasPrimary is whether the manager is the primary or hears from it.
	HasPrimary bool
}

// Examine tries every node, and returns what it finds.
func (c Cluster) Examine(ctx context.Context) []report.Finding {
	var found findings
	reached := c.examineMembers(ctx, &found)
	c.examineEngines(ctx, &found, reached)
	c.examineManagers(&found)
	c.examineStore(&found)
	c.examineCertificates(&found)
	c.examineOverlay(ctx, &found)
	c.examineSubnets(&found)
	return found.sorted()
}

// nameOf returns a member's name, or addr if it has none.
func (c Cluster) nameOf(id, addr string) string {
	for _, m := range c.Store.Managers.All() {
		if m.ID == id && m.Name != id {
			return m.Name
		}
	}
	known, _ := c.Store.Nodes.Get(id)
	return cmp.Or(known.Name, addr)
}

func (c Cluster) examineManagers(found *findings) {
	voters := 0
	for _, m := range c.Store.Managers.All() {
		if m.Voter {
			voters++
		}
		if m.Silent {
			found.add(managers, m.Name, "Start it again or, if it is gone for good, remove it with `docker node rm`.",
				"this manager does not answer the primary")
		}
	}
	if !c.HasPrimary {
		found.add(managers, "", "Start the other managers or, if they are gone for good, see `shoal recover --help`.",
			"the manager that was asked hears from no primary, so nothing can be placed")
	}
	if voters > 0 && voters%2 == 0 {
		found.add(managers, "",
			"Add one with `shoal manage \"$(shoal token --manager)\"`, or remove one with `docker node rm`.",
			"%d managers is an even number: they survive no more failures than %d would", voters, voters-1)
	}
}

// examineStore finds what keeps the store from taking a write.
func (c Cluster) examineStore(found *findings) {
	const fixDisk = "Free or repair the disk that holds its data folder. It needs no restart."
	format := c.Store.Format()
	for _, m := range c.Store.Managers.All() {
		if m.ID == c.Store.Raft.ID() {
			if err := c.Store.Raft.DiskError(); err != nil {
				found.add(managerDisk, m.Name, fixDisk, "%v", err)
			}
			continue
		}
		reported := c.Store.Managers.Report(m.ID)
		if reported.DiskError != "" {
			found.add(managerDisk, m.Name, fixDisk, "%s", reported.DiskError)
		}
		if c.Store.Raft.Term() != nil && max(format, reported.Format) < store.NewestFormat { // only the primary gets reports
			found.add(storeFormat, m.Name,
				"Upgrade Shoal there and start it or, if it is gone for good, remove it with `docker node rm`.",
				"this manager is older or is down, so the store stays in format %d, and what needs format %d is off",
				format, store.NewestFormat)
		}
	}
}

// examineCertificates finds the certificates that expire soon, and the contexts that a restore has suspended.
func (c Cluster) examineCertificates(found *findings) {
	check := func(subject, remedy string, end time.Time, notice time.Duration) {
		switch date := end.UTC().Format("2006-01-02 15:04 MST"); {
		case time.Now().After(end):
			found.add(certificate, subject, remedy, "it expired on %s", date)
		case time.Until(end) < notice:
			found.add(certificate, subject, remedy, "it expires on %s", date)
		}
	}
	for flag, own := range c.Certificates {
		check(flag, "Replace the file, and restart the manager.", own.NotAfter, certificateNotice)
	}
	for _, grant := range c.Store.Access.Grants() {
		// The notice is shorter for a short-lived context, which would otherwise be reported from the day it is issued.
		check("context "+grant.Name, "Run `shoal context revoke`, and `shoal context create` if it is still needed.",
			grant.Expires, min(certificateNotice, grant.Expires.Sub(grant.Issued)/5))
		if grant.Suspended {
			found.add(suspended, "context "+grant.Name,
				"Run `shoal context reinstate` if it is still trusted, and otherwise `shoal context revoke`.",
				"a restore or a recovery has suspended it, since it may have been revoked")
		}
	}
}
