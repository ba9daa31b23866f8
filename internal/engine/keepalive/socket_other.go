//go:build !unix

package keepalive

import "net"

func peek(net.Conn) (quiet, known bool) { return false, false }

// OpenFileLimit returns how many files and sockets the process may have open.
func OpenFileLimit() int { return usualFileLimit }
