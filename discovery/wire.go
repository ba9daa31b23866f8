package discovery

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"io"
)

// The kinds of memberlist's messages that members send. Among those left out are the user's,
// whose stated length memberlist allocates, and the compressed, which it inflates without limit.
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
	// headSize is that of a kind with 32 bits after it: a frame's length, or a packet's checksum.
	headSize = 5
	// maxFrameSize is memberlist's own limit.
	maxFrameSize = 20 << 20
	// versionCount is how many protocol versions memberlist reads of a listed member, unchecked.
	versionCount = 6
)

var errMalformed = errors.New("what it sent is not Shoal's gossip")

// wire knows enough of memberlist's format to tell what is safe for it to read. The tests
// hold it to the library.
type wire struct{ cipher cipher.AEAD }

func newWire(secret []byte) (wire, error) {
	block, err := aes.NewCipher(secret)
	if err != nil {
		return wire{}, err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	return wire{gcm}, err
}

func (w wire) isSafePacket(packet []byte) bool { return w.isSafe(packet, nil, isPacket) }

// readFrame returns the next message of a stream as it was sent, if it is safe.
func (w wire) readFrame(stream io.Reader) ([]byte, error) {
	head := make([]byte, headSize)
	if _, err := io.ReadFull(stream, head); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if head[0] != sealedMsg || size > maxFrameSize {
		return nil, errMalformed
	}
	frame := bytes.NewBuffer(head) // grows by what arrives, and not by what is announced
	if _, err := io.CopyN(frame, stream, int64(size)); err != nil {
		return nil, err
	}
	if !w.isSafe(frame.Bytes()[headSize:], head, isStreamMessage) {
		return nil, errMalformed
	}
	return frame.Bytes(), nil
}

// isSafe passes what has another key, for memberlist to refuse and to report.
func (w wire) isSafe(sealed, head []byte, isWellFormed func(plain []byte) bool) bool {
	if len(sealed) == 0 || sealed[0] != unpadded {
		return false
	}
	plain, err := w.cipher.Open(nil, nil, sealed[1:], head)
	return err != nil || isWellFormed(plain)
}

func isPacket(plain []byte) bool {
	if len(plain) >= headSize && plain[0] == checksumMsg {
		plain = plain[headSize:]
	}
	if len(plain) < 2 || plain[0] != compoundMsg {
		return isSimpleMessage(plain)
	}
	in := &cursor{rest: plain[2:]}
	sizes := &cursor{rest: in.take(2 * uint64(plain[1]))}
	for len(sizes.rest) > 0 {
		if !isSimpleMessage(in.take(sizes.number(2))) {
			return false
		}
	}
	return in.endsWell()
}

func isStreamMessage(plain []byte) bool {
	if len(plain) == 0 || plain[0] != listMsg {
		return isSimpleMessage(plain)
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
			return false
		}
	}
	in.take(extra)
	return in.endsWell()
}

// skipListedMember reports whether there was one, with all its versions.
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

// isSimpleMessage reports whether plain is a known kind and one record.
func isSimpleMessage(plain []byte) bool {
	in := &cursor{rest: plain}
	switch in.number(1) {
	case pingMsg, indirectPingMsg, ackMsg, nackMsg, suspectMsg, aliveMsg, deadMsg, errorMsg:
		for range in.fields { // reading them is the check
		}
		return in.endsWell()
	}
	return false
}
