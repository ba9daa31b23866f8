package discovery

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"io"
)

// The kinds of memberlist's messages that members send. All others are refused. Among those are user messages, for
// which memberlist allocates any length that they state, and compressed ones, which it inflates without limit.
const (
	pingMsg         = 0
	indirectPingMsg = 1
	ackMsg          = 2
	suspectMsg      = 3
	aliveMsg        = 4
	deadMsg         = 5
	listMsg         = 6
	compoundMsg     = 7
	sealedMsg       = 10
	nackMsg         = 11
	checksumMsg     = 12
	errorMsg        = 13
)

const (
	// unpadded is the version of encryption that members use. In the other, memberlist takes
	// the last byte for a count of padding, unchecked. Nothing authenticates the version, so
	// anybody who can copy a packet could make it do that.
	unpadded = 1
	// headSize covers a kind and the 32 bits after it, which are a frame's length or a packet's checksum.
	headSize = 5
	// maxFrameSize is memberlist's own limit.
	maxFrameSize = 20 << 20
	// versionCount is how many protocol versions memberlist reads from a listed member, without checking the length.
	versionCount = 6
	// noAck stands for a message that answers no ping. memberlist numbers its pings from 1.
	noAck = 0
)

var errMalformed = errors.New("what it sent is not Shoal's gossip")

// wire knows enough of memberlist's format to tell what is safe for it to read. The tests
// check it against the library.
type wire struct{ cipher cipher.AEAD }

func newWire(secret [secretSize]byte) wire {
	block, _ := aes.NewCipher(secret[:])          // fails only for a key of another size
	gcm, _ := cipher.NewGCMWithRandomNonce(block) // fails only for another cipher
	return wire{gcm}
}

// checkPacket fails unless a packet is safe. It returns the sequence number of the ping that it answers, or noAck.
func (w wire) checkPacket(packet []byte) (ack uint32, err error) {
	return w.check(packet, nil, readPacket)
}

// readFrame returns the next message of a stream as it was sent, and otherwise works like checkPacket.
func (w wire) readFrame(stream io.Reader) (frame []byte, ack uint32, err error) {
	head := make([]byte, headSize)
	if _, err := io.ReadFull(stream, head); err != nil {
		return nil, noAck, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if head[0] != sealedMsg || size > maxFrameSize {
		return nil, noAck, errMalformed
	}
	buffer := bytes.NewBuffer(head) // grows by what arrives, and not by what is announced
	if _, err := io.CopyN(buffer, stream, int64(size)); err != nil {
		return nil, noAck, err
	}
	ack, err = w.check(buffer.Bytes()[headSize:], head, readStreamMessage)
	return buffer.Bytes(), ack, err
}

// check decrypts a message, and has read tell whether it is well formed.
func (w wire) check(sealed, head []byte, read func(plain []byte) (ack uint32, ok bool)) (uint32, error) {
	if len(sealed) <= w.cipher.Overhead() || sealed[0] != unpadded {
		return noAck, errMalformed
	}
	plain, err := w.cipher.Open(nil, nil, sealed[1:], head)
	if err != nil {
		return noAck, ErrWrongKey
	}
	if ack, ok := read(plain); ok {
		return ack, nil
	}
	return noAck, errMalformed
}

// readPacket reads one simple message, or a compound of several. A compound has at most one ack.
func readPacket(plain []byte) (ack uint32, ok bool) {
	if len(plain) >= headSize && plain[0] == checksumMsg {
		plain = plain[headSize:]
	}
	if len(plain) < 2 || plain[0] != compoundMsg {
		return readSimpleMessage(plain)
	}
	in := &cursor{rest: plain[2:]}
	sizes := &cursor{rest: in.take(2 * uint64(plain[1]))}
	for len(sizes.rest) > 0 {
		partAck, ok := readSimpleMessage(in.take(sizes.number(2)))
		if !ok {
			return noAck, false
		}
		ack = max(ack, partAck)
	}
	return ack, in.endsWell()
}

// readStreamMessage reads one simple message, or a list of members.
func readStreamMessage(plain []byte) (ack uint32, ok bool) {
	if len(plain) == 0 || plain[0] != listMsg {
		return readSimpleMessage(plain)
	}
	in := &cursor{rest: plain[1:]}
	var members, extra uint64
	for name, value := range in.fields {
		switch string(name) {
		case "Nodes":
			members = value.number
		case "UserStateLen":
			extra = value.number
		}
	}
	for range members {
		if !skipListedMember(in) {
			return noAck, false
		}
	}
	in.take(extra)
	return noAck, in.endsWell()
}

// skipListedMember reads one member of a list, and reports whether it has all of its versions.
func skipListedMember(in *cursor) (ok bool) {
	for name, value := range in.fields {
		if string(name) == "Vsn" {
			if ok = len(value.text) == versionCount; !ok {
				break
			}
		}
	}
	return ok
}

// readSimpleMessage reads a known kind and one record.
func readSimpleMessage(plain []byte) (ack uint32, ok bool) {
	in := &cursor{rest: plain}
	switch kind := in.number(1); kind {
	case pingMsg, indirectPingMsg, ackMsg, nackMsg, suspectMsg, aliveMsg, deadMsg, errorMsg:
		for name, value := range in.fields {
			if kind == ackMsg && string(name) == "SeqNo" {
				ack = uint32(value.number)
			}
		}
		return ack, in.endsWell()
	}
	return noAck, false
}
