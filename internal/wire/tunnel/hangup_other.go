//go:build !unix

package tunnel

import "net"

func hungUp(net.Conn) bool { return false }
