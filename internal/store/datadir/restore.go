package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/atomicwriter"
)

// restoringFile keeps everything but another restore out of a folder that has only part of a cluster.
const restoringFile = "restoring"

var errHalfRestored = errors.New("a restore into it has not finished: run `shoal restore` again")

// Restore makes path the folder of a cluster's only manager, in a new generation. It calls
// fill to make the store. The folder must hold no node, or else a restore that was interrupted.
func Restore(path string, keys Keys, fill func(store string) error) (*Dir, error) {
	d, err := open(path)
	if err != nil {
		return nil, err
	}
	return d, d.restore(keys, fill)
}

func (d *Dir) restore(keys Keys, fill func(store string) error) error {
	files := map[string][]byte{keyFile: keys.Node, addressFile: keys.Address}
	_, authority, err := keys.Parse()
	if authority != nil {
		files[filepath.Base(d.Peers(authority.Cluster()))] = keys.Peers
		files[authorityFile], err = authority.NextGeneration(time.Now()).Marshal()
	}
	if err != nil {
		return err
	}
	if err := d.create(); err != nil {
		return err
	}
	unlock, err := d.Lock()
	if err != nil {
		return err
	}
	defer unlock()

	if err := d.beginRestore(); err != nil {
		return err
	}
	if err := fill(d.Store()); err != nil {
		return err
	}
	for name, data := range files {
		if data == nil {
			continue
		}
		if err := d.write(name, data); err != nil {
			return err
		}
	}
	if err := SyncFolder(d.Store()); err != nil {
		return err
	}
	return d.remove(restoringFile)
}

// beginRestore marks the folder, and clears it of what an interrupted restore has left.
func (d *Dir) beginRestore() error {
	if !exists(d.file(restoringFile)) {
		for _, name := range []string{authorityFile, storeFolder, keyFile} {
			if exists(d.file(name)) {
				return fmt.Errorf("%s already holds a cluster or a node (%s), "+
					"which a restore never overwrites: name an empty folder", d.path, name)
			}
		}
	}
	if err := d.write(restoringFile, []byte("A restore into this folder has not finished.\n")); err != nil {
		return err
	}
	return d.remove(authorityFile, storeFolder, keyFile, addressFile, sharedFile, removedFile)
}

// remove returns once the files or folders are gone from the disk.
func (d *Dir) remove(names ...string) error {
	for _, name := range names {
		if err := os.RemoveAll(d.file(name)); err != nil {
			return err
		}
	}
	return SyncFolder(d.path)
}

// copyingSuffix names a copy of a folder until it is whole.
const copyingSuffix = ".copying"

// Recover makes the folder's manager its cluster's only one, in a new generation. It calls
// rewrite to change the store, and returns where a copy of the old one is. The caller holds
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
