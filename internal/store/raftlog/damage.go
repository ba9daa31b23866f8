package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"

	bolterrors "go.etcd.io/bbolt/errors"
)

// damaged words the error for a store that has lost something.
func damaged(cause error) error {
	return fmt.Errorf("it is damaged (%w), and was left as it is. "+
		"If the other managers have a quorum without this one, move it away and start again: "+
		"this manager then copies their store, and has no vote until it has caught up. "+
		"If they have none, use `shoal recover` on one of them. If this is the only manager, use `shoal restore`", cause)
}

// examine calls read, which must change nothing, and reports its failure as damage unless the file is locked or may
// not be read. Bbolt trusts its file and maps it into memory, so damage may also show as a panic or a memory fault.
func examine(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if problem := recover(); problem != nil {
			err = damaged(fmt.Errorf("%s is garbled or cut short: %.100v", databaseFile, fmt.Sprint(problem)))
		}
	}()
	switch err := read(); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errors.New("another manager is using it: stop that one, or use another --data-dir")
	case err == nil, errors.Is(err, fs.ErrPermission):
		return err
	default:
		return damaged(err)
	}
}
