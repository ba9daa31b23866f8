package discovery

import (
	"crypto/ed25519"
	"fmt"
	"hash/maphash"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

func signed(t *testing.T, name string, port int, manager bool) member {
	t.Helper()
	c := card{Version: ProtocolVersion, Manager: manager, Engine: true, TLSPort: 7951}
	m := newMember(c, keyOf(name), netip.AddrPortFrom(loopback, uint16(port)))
	return m
}

func nodeOf(m member) *memberlist.Node {
	return &memberlist.Node{
		Name: m.name(), Addr: m.addr.Addr().AsSlice(), Port: m.addr.Port(), Meta: []byte(m.meta),
		PMin: memberlist.ProtocolVersionMin, PCur: memberlist.ProtocolVersion2Compatible, PMax: memberlist.ProtocolVersionMax,
	}
}

func TestAdmit(t *testing.T) {
	known, other := signed(t, "known", 1, false), signed(t, "other", 1, false)
	r := newRoster(nil)
	must(t, r.NotifyAlive(nodeOf(known)))
	r.NotifyJoin(nodeOf(known))
	must(t, r.NotifyAlive(nodeOf(known)))

	tests := []struct {
		name  string
		forge func(*memberlist.Node)
		want  string
	}{
		{"no card", func(n *memberlist.Node) { n.Meta = nil }, "no signed identity"},
		{"cut short", func(n *memberlist.Node) { n.Meta = n.Meta[:len(n.Meta)-1] }, "no signed identity"},
		{"another's card", func(n *memberlist.Node) { n.Meta = []byte(other.meta) }, "name"},
		{"another address", func(n *memberlist.Node) { n.Port++ }, "name"},
		{"another address and name", func(n *memberlist.Node) { n.Port, n.Name = 2, known.id+"@127.0.0.1:2" }, "signature"},
		{"another role", func(n *memberlist.Node) { n.Meta[1] = 1 }, "signature"},
		{"too long", func(n *memberlist.Node) {
			n.Meta = append(n.Meta, make([]byte, memberlist.MetaMaxSize)...)
		}, "512 bytes"},
		{"no address", func(n *memberlist.Node) { n.Addr = n.Addr[:3] }, "no IP address"},
		{"only newer gossip", func(n *memberlist.Node) { n.PMin = 5 }, "versions"},
		{"another delegate", func(n *memberlist.Node) { n.DCur = 1 }, "versions"},
		{"newer protocol", func(n *memberlist.Node) { n.Meta[0]++ }, "upgrade"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			node := nodeOf(known)
			tt.forge(node)
			wantError(t, r.NotifyAlive(node), tt.want)
		})
	}

	for i := range len(known.meta) {
		node := nodeOf(known)
		node.Meta[i] ^= 0x80
		if r.NotifyAlive(node) == nil {
			t.Errorf("byte %d of the card is not signed", i)
		}
	}
}

func TestCardMayGrow(t *testing.T) {
	m := signed(t, "newer", 1, false)
	body := append([]byte(m.meta[:len(m.meta)-ed25519.SignatureSize]), "a later field"...)
	node := nodeOf(m)
	node.Meta = slices.Concat(body, ed25519.Sign(keyOf("newer"), m.signedText(body)))
	must(t, newRoster(nil).NotifyAlive(node))
}

func TestManagersOutlastAgentsInMemory(t *testing.T) {
	r := newRoster(nil)
	manager := signed(t, "manager", 1, true)
	r.NotifyLeave(nodeOf(manager))
	for port := 2; port < maxLost+10; port++ {
		r.NotifyLeave(nodeOf(signed(t, fmt.Sprint(port), port, false)))
	}

	lost := r.lostPeers()
	if len(lost) != maxLost || lost[0] != manager.peer() {
		t.Errorf("%d are lost, first %v; want %d, first the manager", len(lost), lost[0], maxLost)
	}
	kept := (&peersFile{seed: maphash.MakeSeed()}).choose(nil, lost)
	if len(kept) != maxRemembered || kept[0] != manager.peer() {
		t.Errorf("%d are remembered, first %v; want %d, first the manager", len(kept), kept[0], maxRemembered)
	}
}

func TestMembersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRoster(nil)
		live, gone, late := signed(t, "live", 1, false), signed(t, "gone", 2, false), signed(t, "late", 3, false)
		for _, m := range []member{live, gone} {
			must(t, r.NotifyAlive(nodeOf(m)))
			r.NotifyJoin(nodeOf(m))
		}
		r.NotifyLeave(nodeOf(gone))
		for i := range limit.GossipMembers - 2 {
			must(t, r.count(peer{ID: strconv.Itoa(i)}))
		}

		wantError(t, r.NotifyAlive(nodeOf(late)), "which is the limit")
		moved := signed(t, "live", 4, false) // a known key at another address
		wantError(t, r.NotifyAlive(nodeOf(moved)), "which is the limit")
		must(t, r.NotifyAlive(nodeOf(live)))
		must(t, r.NotifyAlive(nodeOf(gone)))

		advance(countedFor)
		must(t, r.NotifyAlive(nodeOf(late)))
		if len(r.heard) != 2 {
			t.Errorf("%d members have a place, want the live one and the newcomer", len(r.heard))
		}
	})
}
