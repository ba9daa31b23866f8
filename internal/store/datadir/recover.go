package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/atomicwriter"
)

// copyingSuffix names a copy of a folder until it is whole.
const copyingSuffix = ".copying"

// Recover makes the folder's manager its cluster's only one, in a new generation. It has
// rewrite change the store, and returns where a copy of the old one is. The caller holds
// the folder's lock. If it is interrupted, it can be run again.
func (d *Dir) Recover(rewrite func(store string) error) (copied string, err error) {
	authority, err := d.Authority()
	if err != nil {
		return "", err
	}
	authority = authority.NextGeneration(time.Now())
	copied = d.storeBefore(authority)
	if err := copyFolder(d.Store(), copied); err != nil {
		return "", err
	}
	// The generation rises first, so that the old managers never meet the rewritten log.
	if err := d.Keep(authority); err != nil {
		return "", err
	}
	if err := rewrite(d.Store()); err != nil {
		return "", err
	}
	return copied, d.remove(sharedFile)
}

// copyFolder makes a private copy, which appears whole or not at all.
func copyFolder(from, to string) error {
	partial := from + copyingSuffix
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	source := os.DirFS(from)
	err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(partial, name), 0o700)
		}
		data, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		return atomicwriter.WriteFile(filepath.Join(partial, name), data, 0o600)
	})
	if err != nil {
		return err
	}
	return os.Rename(partial, to)
}
