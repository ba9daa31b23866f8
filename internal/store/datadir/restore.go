package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// restoringFile keeps everything but another restore out of a folder that has only part of a cluster.
const restoringFile = "restoring"

var errHalfRestored = errors.New("a restore into it has not finished: run `shoal restore` again")

// Restore makes path the folder of a cluster's only manager, in a new generation. It has
// fill make the store. The folder must hold no node, or else a restore that was interrupted.
func Restore(path string, keys Keys, fill func(store string) error) (*Dir, error) {
	d, err := open(path)
	if err != nil {
		return nil, err
	}
	return d, d.restore(keys, fill)
}

func (d *Dir) restore(keys Keys, fill func(store string) error) error {
	files, err := d.restoredFiles(keys)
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

func (d *Dir) restoredFiles(keys Keys) (map[string][]byte, error) {
	files := map[string][]byte{keyFile: keys.Node, addressFile: keys.Address}
	_, authority, err := keys.Parse()
	if authority != nil {
		files[filepath.Base(d.Peers(authority.Cluster()))] = keys.Peers
		files[authorityFile], err = authority.NextGeneration(time.Now()).Marshal()
	}
	return files, err
}

// beginRestore marks the folder, and clears it of what an interrupted restore has left.
func (d *Dir) beginRestore() error {
	if !exists(d.file(restoringFile)) {
		for _, name := range []string{authorityFile, storeFolder, keyFile} {
			if exists(d.file(name)) {
				return fmt.Errorf("%s already holds a cluster or a node (%s), which a restore never overwrites: name an empty folder", d.path, name)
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
