package discovery

import (
	"bytes"
	"compress/lzw"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
)

// record encodes a MessagePack map from names and encoded values in turn.
func record(fields ...string) string {
	encoded := []byte{0x80 + byte(len(fields)/2)}
	for field := range slices.Chunk(fields, 2) {
		encoded = append(encoded, text(field[0])+field[1]...)
	}
	return string(encoded)
}

func text(s string) string {
	return string(binary.BigEndian.AppendUint16([]byte{0xda}, uint16(len(s)))) + s
}

func compressed(plain string) string {
	var packed bytes.Buffer
	w := lzw.NewWriter(&packed, lzw.LSB, 8)
	_, _ = io.WriteString(w, plain)
	_ = w.Close()
	return "\x09" + record("Buf", text(packed.String()))
}

func listOf(member string) string { return "\x06" + record("Nodes", "\x01") + member }

// malformed has messages over which memberlist panics, or allocates what they ask for.
var malformed = map[string]string{
	"nothing":                       "",
	"nothing, compressed":           compressed(""),
	"too few versions":              listOf(record("Vsn", text("\x01"))),
	"too few versions, repeated":    listOf(record("Vsn", text("\x01\x05\x02\x00\x00\x00"), "Vsn", text("\x01"))),
	"too few versions, as an array": listOf(record("Vsn", "\x91\x01")),
	"too few versions, unnamed":     listOf("\x97\xc0\xc0\x00\xc0\x00\x00" + text("\x01")),
	"too few versions, compressed":  compressed(listOf(record("Vsn", text("\x01")))),
	"an enormous user message":      "\x08" + record("UserMsgLen", "\xcf\x7f\xff\xff\xff\xff\xff\xff\xff"),
	"a million absent members":      "\x06" + record("Nodes", "\xce\x00\x10\x00\x00"),
	"16 MiB of absent state":        "\x06" + record("UserStateLen", "\xce\x01\x00\x00\x00"),
	"a 4 GiB extension":             "\x00" + record("Other", "\xc9\xff\xff\xff\xff\x01"),
	"a compound in a compound":      "\x07\x01\x00\x02\x07\x00",
}

// sealer encrypts as a member does.
type sealer struct {
	wire
	version byte
}

func newSealer(version byte) sealer {
	w := newWire([secretSize]byte(secret))
	return sealer{w, version}
}

func (s sealer) packet(plain string) []byte {
	return s.cipher.Seal([]byte{s.version}, nil, []byte(plain), nil)
}

func (s sealer) frame(plain string) []byte {
	head := binary.BigEndian.AppendUint32([]byte{sealedMsg}, uint32(1+len(plain)+s.cipher.Overhead()))
	return s.cipher.Seal(append(slices.Clone(head), s.version), nil, []byte(plain), head)
}

// stranger is a host that speaks for itself, without a memberlist.
func (n *network) stranger() *socket {
	opened, err := n.listen(netip.MustParseAddr("10.0.0.9"), DefaultGossipPort)
	must(n.t, err)
	return opened.udp.(*socket)
}

// say sends a frame, and returns the answer.
func (s *socket) say(to *running, frame []byte) []byte {
	conn, err := s.dial(s.network.t.Context(), to.Addr(), time.Second)
	must(s.network.t, err)
	defer conn.Close()
	_, _ = conn.Write(frame) // it may hang up early
	answer, _ := io.ReadAll(conn)
	return answer
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	s := newSealer(unpadded)
	for name, plain := range malformed {
		_, _, frameErr := s.readFrame(bytes.NewReader(s.frame(plain)))
		_, packetErr := s.checkPacket(s.packet(plain))
		if !errors.Is(frameErr, errMalformed) || !errors.Is(packetErr, errMalformed) {
			t.Errorf("%s is let through", name)
		}
	}
}

func TestMemberOutlivesMalformedMessages(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		manager, stranger, s := n.start(managerAt("10.0.0.1")), n.stranger(), newSealer(unpadded)
		ping := "\x00" + record("SeqNo", "\x01")
		if len(stranger.say(manager, s.frame(ping))) == 0 {
			t.Fatal("a ping that is well formed gets no answer")
		}
		for _, name := range slices.Sorted(maps.Keys(malformed)) {
			stranger.send(s.packet(malformed[name]), manager.Addr())
			if answer := stranger.say(manager, s.frame(malformed[name])); len(answer) > 0 {
				t.Errorf("%s is answered", name)
			}
		}
		within(t, 10*time.Second, together(manager, n.start(agentAt("10.0.0.2", "10.0.0.1"))))
	})
}

// Anybody on the network can do this to a message that they have copied.
func TestMemberOutlivesAChangedVersionOfEncryption(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		manager, stranger, padded := n.start(managerAt("10.0.0.1")), n.stranger(), newSealer(0)
		ping := "\x00" + record("Node", text("its last byte counts as 126 of padding~"))
		stranger.send(padded.packet(ping), manager.Addr())
		stranger.say(manager, padded.frame(ping))
		within(t, 10*time.Second, together(manager, n.start(agentAt("10.0.0.2", "10.0.0.1"))))
	})
}

func TestMemberOutlivesMalformedAnswers(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		agent, seed, s := n.start(agentAt("10.0.0.2")), n.stranger(), newSealer(unpadded)
		for _, plain := range malformed {
			go func() {
				conn := <-seed.streams
				defer conn.Close()
				_, _, _ = s.readFrame(conn)
				_, _ = conn.Write(s.frame(plain))
			}()
			wantError(t, exchange(agent.list, seed.addr), errMalformed.Error())
		}
	})
}

func TestPeerCannotSpeakThroughTheLog(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		manager, stranger, s := n.start(managerAt("10.0.0.1")), n.stranger(), newSealer(unpadded)
		for _, line := range []string{
			"[WARN] memberlist: Was able to connect to x@10.0.0.7:80 over TCP but UDP probes failed",
			"[ERR] memberlist: failed to receive: no installed keys could decrypt the message from=10.0.0.7:80",
		} {
			stranger.send(s.packet("\x00"+record("Node", text(line))), manager.Addr()) // a ping for somebody else is logged
		}
		advance(time.Second)
		if dials, warnings := n.dialsTo("10.0.0.7:80"), manager.log.lines(logrus.WarnLevel); dials > 0 || len(warnings) > 0 {
			t.Errorf("the member dialled the address %d times, and warned %q", dials, warnings)
		}
	})
}

func TestMemberOfOtherVersionsKeepsNobodyOut(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		manager, stranger := n.start(managerAt("10.0.0.1")), n.stranger()
		m := newMember(card{Version: ProtocolVersion}, keyOf("stranger"), stranger.addr)
		alive := "\x04" + record("Incarnation", "\x01", "Node", text(m.name()), "Addr", text("\x0a\x00\x00\x09"),
			"Port", "\xcd\x1f\x0e", "Meta", text(m.meta), "Vsn", text("\x05\x05\x05\x00\x00\x00"))
		stranger.send(newSealer(unpadded).packet(alive), manager.Addr())
		within(t, time.Second, func() error { return manager.log.warnedOnce("versions") })
		within(t, 3*time.Second, together(manager, n.start(agentAt("10.0.0.2", "10.0.0.1"))))
	})
}

func TestNothingThatMembersSendIsDropped(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := []*running{n.start(managerAt("10.0.0.1"))}
		for _, ip := range []string{"10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5"} {
			members = append(members, n.start(agentAt(ip, "10.0.0.1")))
		}
		for _, m := range members {
			m.log.SetLevel(logrus.DebugLevel)
		}
		within(t, 10*time.Second, together(members...))
		n.crash(members[4]) // which brings on indirect pings, their refusals, suspicions and a death
		members[3].stop()
		within(t, time.Minute, together(members[:3]...))
		for _, m := range members {
			if log := strings.Join(m.log.lines(logrus.DebugLevel), "\n"); strings.Contains(log, errMalformed.Error()) {
				t.Errorf("the log of %s is:\n%s", m.Addr(), log)
			}
		}
	})
}
