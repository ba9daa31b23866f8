package sockets

import (
	"io/fs"
	"os"
)

// access says who may use a socket.
type access struct {
	uid, gid int
	mode     fs.FileMode
}

// rootOnly is the access of the sockets of an engine that listens on TCP.
var rootOnly = access{mode: 0o660}

// accessFor returns the access that the socket at path should have. While the engine's socket is away, as it is early
// after a reboot, that is the access that the file had.
func (k *Keeper) accessFor(path string) access {
	for _, model := range []string{k.config.EngineSocket, path} {
		if a, found := accessOf(model); found {
			return a
		}
	}
	return rootOnly
}

// apply changes a file's owner as far as the agent's user may. One that is not root can still set a group of its own,
// such as docker.
func (a access) apply(file string) error {
	if os.Chown(file, a.uid, a.gid) != nil {
		_ = os.Chown(file, -1, a.gid)
	}
	return os.Chmod(file, a.mode)
}
