package sockets

import (
	"io/fs"
	"os"
	"syscall"
)

// accessOf returns who may use the socket at path, if there is one.
func accessOf(path string) (_ access, found bool) {
	info, err := os.Stat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return access{}, false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return access{int(stat.Uid), int(stat.Gid), info.Mode().Perm()}, true
}
