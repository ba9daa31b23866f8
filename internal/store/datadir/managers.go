package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// sharedFile says that other managers have the store too. Without a store of its own, such
// a manager must wait for theirs: founding a new store would give the cluster two histories.
const sharedFile = "shared"

// Shared reports whether the folder's manager is, or was, one of several.
func (d *Dir) Shared() bool { return exists(d.file(sharedFile)) }

// Share records that the folder's manager is one of several.
func (d *Dir) Share() error {
	return d.ensure(sharedFile, func() ([]byte, error) { return []byte("This manager is one of several.\n"), nil })
}

// Join makes this the folder of a further manager of a cluster, and returns the secrets
// to use. If that cluster has been recovered since, the folder's store is set aside. The
// caller holds the folder's lock.
func (d *Dir) Join(given *identity.Authority) (*identity.Authority, error) {
	own, err := read(d.file(authorityFile), identity.ParseAuthority)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case own.Cluster() != given.Cluster():
		return nil, fmt.Errorf("%s holds another cluster: name an empty folder", d.path)
	case own.Generation() == given.Generation() && identity.Inherits(given.Certificate(), own.Token().CA):
		return given, d.Keep(given) // the same secrets, or those that have replaced them
	case own.Generation() >= given.Generation():
		return own, nil
	}
	if err := os.Rename(d.Store(), d.storeBefore(given)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := d.Share(); err != nil {
		return nil, err
	}
	return given, d.Keep(given)
}

// storeBefore is where the old store is kept after the given authority's generation has replaced it.
func (d *Dir) storeBefore(authority *identity.Authority) string {
	return fmt.Sprintf("%s.before-%d", d.Store(), authority.Generation())
}

// Keep replaces the cluster's secrets.
func (d *Dir) Keep(authority *identity.Authority) error {
	data, err := authority.Marshal()
	if err != nil {
		return err
	}
	return d.write(authorityFile, data)
}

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
	copies = append(copies, storeFolder+copyingSuffix)
	return d.remove(append(copies, authorityFile, rotationFile, storeFolder, filepath.Base(d.Views()))...)
}
