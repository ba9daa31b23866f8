package discovery

import (
	"cmp"
	"crypto/ed25519"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

const (
	// ProtocolVersion rises only when old and new members cannot work together.
	// Within a version, what a member says of itself may grow at its end.
	ProtocolVersion = 1

	// signingContext keeps a signature made for gossip from serving elsewhere.
	signingContext = "shoal gossip member\x00"
)

// card is a member's signed metadata. On the wire it is these fields,
// big-endian, and then a signature over them and the member's name.
type card struct {
	Version uint8
	Manager bool
	Engine  bool
	TLSPort uint16
	Boot    [8]byte
	Started int64 // Unix nanoseconds, by the member's own clock
	Key     [ed25519.PublicKeySize]byte
}

// member is one run of an agent or a manager.
type member struct {
	card
	id   string
	addr netip.AddrPort // for gossip
	meta string         // the card as signed
}

// newMember completes c with key and signs it for addr.
func newMember(c card, key ed25519.PrivateKey, addr netip.AddrPort) member {
	c.Key = [ed25519.PublicKeySize]byte(key.Public().(ed25519.PublicKey))
	body, _ := binary.Append(nil, binary.BigEndian, c) // fails only for a type without a fixed size
	m := member{card: c, id: identity.ID(c.Key[:]), addr: addr}
	m.meta = string(body) + string(ed25519.Sign(key, m.signedText(body)))
	return m
}

// readMember copies node, which memberlist goes on changing. It does not verify it.
func readMember(node *memberlist.Node) (member, error) {
	if len(node.Meta) > 0 && node.Meta[0] != ProtocolVersion {
		return member{}, fmt.Errorf("it speaks protocol %d and this Shoal speaks %d: upgrade the older one",
			node.Meta[0], ProtocolVersion)
	}
	var c card
	size, err := binary.Decode(node.Meta, binary.BigEndian, &c)
	if err != nil || len(node.Meta) < size+ed25519.SignatureSize {
		return member{}, errors.New("it has no signed identity")
	}
	switch {
	case len(node.Meta) > memberlist.MetaMaxSize: // memberlist enforces this limit only on its own member
		return member{}, fmt.Errorf("it says more than %d bytes of itself", memberlist.MetaMaxSize)
	case !addrOf(node).IsValid(): // memberlist could not probe it, and so would never find it dead
		return member{}, errors.New("it has no IP address")
	case !speaksOurGossip(node):
		return member{}, errors.New("its versions of the gossip protocol are not Shoal's")
	}
	return member{card: c, id: identity.ID(c.Key[:]), addr: addrOf(node), meta: string(node.Meta)}, nil
}

// speaksOurGossip must be checked here, because memberlist lets in a member with any protocol versions,
// and then refuses every exchange of lists, with anybody, for as long as it remembers that member.
func speaksOurGossip(node *memberlist.Node) bool {
	const ours = memberlist.ProtocolVersion2Compatible
	return node.PMin <= ours && node.PCur == ours && node.PMax >= ours && node.DMin == 0 && node.DCur == 0
}

func addrOf(node *memberlist.Node) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(node.Addr)
	return netip.AddrPortFrom(ip.Unmap(), node.Port)
}

func (m member) signatureValid() bool {
	meta := []byte(m.meta)
	end := len(meta) - ed25519.SignatureSize
	return ed25519.Verify(m.Key[:], m.signedText(meta[:end]), meta[end:])
}

func (m member) signedText(body []byte) []byte {
	return slices.Concat([]byte(signingContext+m.name()+"\x00"), body)
}

// name is the member's name in memberlist, which refuses a known name at a new
// address for up to a minute. With the address in it, a move makes a new name.
func (m member) name() string {
	return m.id + "@" + m.addr.String()
}

func (m member) entry() Entry {
	return Entry{
		ID:   m.id,
		Addr: netip.AddrPortFrom(m.addr.Addr(), m.TLSPort).String(),
		Boot: hex.EncodeToString(m.Boot[:]),
	}
}

// byStart orders members by their start, the same way on every machine.
func byStart(a, b member) int {
	return cmp.Or(cmp.Compare(a.Started, b.Started), a.addr.Compare(b.addr))
}
