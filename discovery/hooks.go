package discovery

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
)

// fixedMeta is a memberlist.Delegate that has nothing to say but its meta.
type fixedMeta string

func (m fixedMeta) NodeMeta(int) []byte           { return []byte(m) }
func (fixedMeta) NotifyMsg([]byte)                {}
func (fixedMeta) GetBroadcasts(int, int) [][]byte { return nil }
func (fixedMeta) LocalState(bool) []byte          { return nil }
func (fixedMeta) MergeRemoteState([]byte, bool)   {}

// pacedLists is a fixedMeta that delays each outgoing list of members until the budget allows it.
type pacedLists struct {
	fixedMeta
	roster *roster
	budget listBudget
}

// LocalState is called before each list is sent, and under no lock.
func (p pacedLists) LocalState(bool) []byte {
	p.budget.spend(p.roster.size())
	return nil
}

// hooks turns what memberlist observes into work for the rest of a Gossip.
// Its methods run on memberlist's goroutines, often under its lock: they must
// not block.
type hooks struct{ *Gossip }

func (h hooks) NotifyAlive(node *memberlist.Node) error {
	err := h.roster.NotifyAlive(node)
	if err != nil {
		h.alerts.refused(addrOf(node), err)
	}
	return err
}

// AckPayload puts our boot ID in the answer to each probe.
func (h hooks) AckPayload() []byte { return h.self.Boot[:] }

// NotifyPingComplete notices a member that restarted so fast that no probe failed. That member
// may know nobody now, and nothing else would make the others contact it.
func (h hooks) NotifyPingComplete(node *memberlist.Node, _ time.Duration, boot []byte) {
	h.alerts.answeredOverUDP(addrOf(node))
	if m, err := readMember(node); err == nil && !bytes.Equal(boot, m.Boot[:]) {
		h.joiner.resync(m.addr)
	}
}

// onlyTCPAnswered is called by the transport. It has exchanges of lists make up for the packets that do not arrive.
func (h hooks) onlyTCPAnswered(peer netip.AddrPort) {
	h.alerts.answeredOnlyOverTCP(peer, h.self.addr)
	if rand.Float64()*float64(h.roster.size()) < tcpGossipRate {
		h.joiner.resync(peer)
	}
}
