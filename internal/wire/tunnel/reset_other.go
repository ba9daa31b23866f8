//go:build !linux

package tunnel

import "net"

// Resettable needs Linux.
func Resettable(conn *net.UnixConn) net.Conn { return conn }
