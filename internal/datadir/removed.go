package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
)

// removedFile keeps a removed manager, which has no secrets left, from founding a new cluster.
const removedFile = "removed"

// Removed reports whether the folder's manager was removed from its cluster.
func (d *Dir) Removed() bool { return exists(d.file(removedFile)) }

// Erase deletes what a removed manager knew of its cluster: the secrets, the store with any
// older copies, and the views. The caller holds the folder's lock. It may be repeated.
func (d *Dir) Erase() error {
	if err := d.write(removedFile, []byte("This manager was removed from its cluster.\n")); err != nil {
		return err
	}
	copies, err := fs.Glob(os.DirFS(d.path), storeFolder+".*")
	if err != nil {
		return err
	}
	return d.remove(append(copies, authorityFile, rotationFile, storeFolder, filepath.Base(d.Views()))...)
}
