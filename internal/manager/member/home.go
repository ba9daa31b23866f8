package member

import (
	"crypto/ed25519"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// Home is the data folder of a running agent or manager, locked against other processes.
type Home struct {
	*datadir.Dir
	// Key is the node's private key.
	Key ed25519.PrivateKey
	// Unlock lets other processes use the folder again.
	Unlock func()
}

// LockHome locks a data folder, and reads the node's key from it or makes one.
func LockHome(dir *datadir.Dir) (*Home, error) {
	unlock, err := dir.Lock()
	if err != nil {
		return nil, DataDirError(err)
	}
	key, err := dir.Key()
	if err != nil {
		unlock()
		return nil, DataDirError(err)
	}
	return &Home{Dir: dir, Key: key, Unlock: unlock}, nil
}

// ID returns the node's ID, which follows from its key.
func (h *Home) ID() string { return identity.KeyID(h.Key) }

// DataDirError tells the user that err is about the data folder. It returns nil for nil.
func DataDirError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--data-dir: %w", err)
}
