// Package doctor finds what is wrong with a cluster, and says how to fix it.
//
// A manager sees most faults ([Cluster]), but not a machine that has failed to join.
// That machine's own agent sees why ([Agent]).
package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/observe/report"
)

// The kinds of fault. Programs match on these words.
const (
	gossipTCP    = "gossip-tcp"
	gossipUDP    = "gossip-udp"
	tlsPort      = "tls-port"
	wrongAddress = "advertise"
	token        = "token"
	protocol     = "protocol"
	clone        = "clone"
	engineDown   = "engine"
	engineOld    = "engine-version"
	failing      = "failing"
	nodeDown     = "node"
	clock        = "clock"
	certificate  = "certificate"
	managers     = "managers"
	overlay      = "overlay"
	subnetPool   = "subnet-pool"
	managerDisk  = "manager-disk"
	storeFormat  = "store-format"
	suspended    = "suspended"
	memberLimit  = "member-limit"
)

// Remedies that several findings share.
const (
	fixToken  = "Run `shoal token` on a manager, and start the agent with what it prints."
	fixEngine = "Start Docker there. If it runs, give the agent its socket with --engine, " +
		"and run the agent as a user who may open that."
	fixAddress = "Start it with --advertise and an address at which the other members reach it. " +
		"Behind NAT or a firewall, let its gossip and TLS ports through."
)

// findings collects what an examination finds.
type findings []report.Finding

func (f *findings) add(check, subject, remedy, problem string, args ...any) {
	*f = append(*f, report.Finding{Check: check, Subject: subject, Problem: fmt.Sprintf(problem, args...), Remedy: remedy})
}

func (f findings) sorted() []report.Finding {
	slices.SortStableFunc(f, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(a.Check, b.Check), cmp.Compare(a.Subject, b.Subject))
	})
	return append([]report.Finding{}, f...)
}

// addGossipPorts reports a closed gossip port of a member that is known to be running.
func (f *findings) addGossipPorts(subject string, p discovery.Probe) {
	if p.TCP != nil {
		f.add(gossipTCP, subject, "Open the gossip port (--gossip-port) for TCP between all members. "+
			"Without it, joining and healing after a partition fail.",
			"its gossip port, %s, does not answer over TCP: %v", p.Gossip, p.TCP)
	}
	if p.UDP != nil {
		f.add(gossipUDP, subject,
			"Open the gossip port (--gossip-port) for UDP between all members, both ways. Until then gossip is slow.",
			"its gossip port, %s, does not answer over UDP", p.Gossip)
	}
}

func (f *findings) addRefusal(d discovery.Diagnosis) {
	switch {
	case d.Full:
		f.add(memberLimit, "", "Stop whatever joins again and again with a new key or address. "+
			"A place comes free an hour after its member has left.", "%s", d.Refused)
	case d.Refused != "":
		f.add(protocol, "", "Run versions of Shoal that share a protocol: `shoal version` shows each one's.", "%s", d.Refused)
	}
}
