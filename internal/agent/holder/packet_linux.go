package holder

import (
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// The verbs.
const (
	put  = '+' // comes with a descriptor, which replaces any of that name
	drop = '-'
	done = '.' // ends the holder's list
)

const (
	network = "unixpacket"
	// listenerFD is the descriptor at which a holder inherits the socket that agents dial.
	listenerFD = 3
	maxPacket  = 4096
	noFD       = -1
)

// descriptors owns open descriptors, by name. They are plain numbers, because the runtime would poll an os.File, and so
// wake the holder for each connection to a socket that it holds.
type descriptors map[string]int

// set closes the descriptor that has the name, and puts fd in its place unless that is noFD.
func (d descriptors) set(name string, fd int) {
	if old, found := d[name]; found {
		_ = unix.Close(old)
	}
	if d[name] = fd; fd == noFD {
		delete(d, name)
	}
}

func (d descriptors) sendAll(conn *net.UnixConn) error {
	for name, fd := range d {
		if err := send(conn, put, name, fd); err != nil {
			return err
		}
	}
	return nil
}

func (d descriptors) closeAll() {
	for name := range d {
		d.set(name, noFD)
	}
}

// receiveAll applies packets until one says done, which is the only case in which it returns nil.
func (d descriptors) receiveAll(conn *net.UnixConn) error {
	packet, control := make([]byte, maxPacket), make([]byte, unix.CmsgSpace(4))
	for {
		n, controlSize, _, _, err := conn.ReadMsgUnix(packet, control)
		switch {
		case errors.Is(err, syscall.ECONNRESET): // The sender died with packets unread. What it sent comes after this.
		case err != nil:
			return err
		case n == 0:
			return io.EOF
		case packet[0] == done:
			return nil
		default:
			d.set(string(packet[1:n]), descriptorIn(control[:controlSize]))
		}
	}
}

func descriptorIn(control []byte) int {
	if messages, _ := unix.ParseSocketControlMessage(control); len(messages) > 0 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) > 0 {
			return fds[0]
		}
	}
	return noFD
}

// send needs no answer: once it has returned, the kernel keeps the descriptor even if the sender is killed.
func send(conn *net.UnixConn, verb byte, name string, fd int) error {
	var control []byte
	if fd != noFD {
		control = unix.UnixRights(fd)
	}
	_, _, err := conn.WriteMsgUnix(append([]byte{verb}, name...), control, nil)
	return err
}
