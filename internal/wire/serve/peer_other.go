//go:build !linux

package serve

import "net"

func peerUID(*net.UnixConn) (uid uint32, known bool) { return 0, false }
