package datadir

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
)

// removedFile keeps a removed manager, which has no secrets left, from founding a new cluster.
const removedFile = "removed"

// Removed reports whether the folder's manager was removed from its cluster.
func (d *Dir) Removed() bool { return exists(d.file(removedFile)) }

// Erase deletes what a removed manager knew of its cluster: the secrets, the store with the
// copies that Shoal has made of it, and the views. The caller holds the folder's lock. It may
// be repeated.
func (d *Dir) Erase() error {
	// The mark is empty, so that a full disk has room for it.
	if err := cmp.Or(os.WriteFile(d.file(removedFile), nil, 0o600), SyncFolder(d.path)); err != nil {
		return err
	}
	copies, err := fs.Glob(os.DirFS(d.path), storeFolder+".before-*")
	if err != nil {
		return err
	}
	return d.remove(append(copies, authorityFile, rotationFile, storeFolder, storeFolder+copyingSuffix, filepath.Base(d.Views()))...)
}
