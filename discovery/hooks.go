package discovery

import (
	"bytes"
	"log"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
)

// admitFunc is a memberlist.AliveDelegate.
type admitFunc func(*memberlist.Node) error

func (f admitFunc) NotifyAlive(node *memberlist.Node) error { return f(node) }

// fixedMeta is a memberlist.Delegate that has nothing to say but its meta.
type fixedMeta string

func (m fixedMeta) NodeMeta(int) []byte           { return []byte(m) }
func (fixedMeta) NotifyMsg([]byte)                {}
func (fixedMeta) GetBroadcasts(int, int) [][]byte { return nil }
func (fixedMeta) LocalState(bool) []byte          { return nil }
func (fixedMeta) MergeRemoteState([]byte, bool)   {}

// pacedLists is a fixedMeta that holds each outgoing list to a budget.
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
	err := h.roster.admit(node)
	if err != nil {
		h.alerts.refused(addrOf(node), err)
	}
	return err
}

// AckPayload puts our boot ID in the answer to each probe.
func (h hooks) AckPayload() []byte { return h.self.Boot[:] }

// NotifyPingComplete notices a member that restarted too fast to be missed. It
// may know nobody, and nobody else would look for it.
func (h hooks) NotifyPingComplete(node *memberlist.Node, _ time.Duration, boot []byte) {
	h.alerts.answeredOverUDP(addrOf(node))
	if m, err := readMember(node); err == nil && !bytes.Equal(boot, m.Boot[:]) {
		h.joiner.resync(m.addr)
	}
}

func (h hooks) logger() *log.Logger { return log.New(h, "", 0) }

// Write takes a line of memberlist's log, which is the only place where it
// reports some events. The tests hold these phrases to the library. Only the
// beginning of a line counts, since the rest may quote what a peer sent.
func (h hooks) Write(data []byte) (int, error) {
	line := strings.TrimSpace(string(data))
	h.alerts.debug(line)
	switch {
	case strings.HasPrefix(line, "[DEBUG] memberlist: Stream connection"):
		h.alerts.dialled()
	case strings.HasPrefix(line, "[WARN] memberlist: Was able to connect to"):
		if addr, err := netip.ParseAddrPort(wordAfter(line, "@")); err == nil {
			h.alerts.answeredOnlyOverTCP(addr, h.self.addr)
			h.joiner.gossipOverTCP(addr)
		}
	case strings.HasPrefix(line, "[ERR] memberlist: Decrypt packet failed: "+wrongKeyPhrase),
		strings.HasPrefix(line, "[ERR] memberlist: failed to receive: "+wrongKeyPhrase):
		h.alerts.strangerCalled(wordAfter(line, "from="))
	}
	return len(data), nil
}

func wordAfter(line, mark string) string {
	_, rest, _ := strings.Cut(line, mark)
	word, _, _ := strings.Cut(rest, " ")
	return word
}
