package datadir

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// Key returns the node's key, and makes it if the folder has none.
func (d *Dir) Key() (ed25519.PrivateKey, error) {
	err := d.ensure(keyFile, func() ([]byte, error) { return identity.MarshalKey(identity.NewKey()) })
	if err != nil {
		return nil, err
	}
	return read(d.file(keyFile), identity.ParseKey)
}

// Found returns the secrets of the folder's cluster, and founds the cluster if the folder has none.
func (d *Dir) Found() (*identity.Authority, error) {
	if d.Removed() {
		return nil, fmt.Errorf("%s is the folder of a manager that was removed: name an empty one", d.path)
	}
	if exists(d.file(authorityFile)) { // so that reading takes no lock, and works on a read-only disk
		return d.Authority()
	}
	err := d.ensure(authorityFile, func() ([]byte, error) {
		authority, err := identity.NewAuthority()
		if err != nil {
			return nil, err
		}
		return authority.Marshal()
	})
	if err != nil {
		return nil, err
	}
	return d.Authority()
}

// Authority returns the secrets of the cluster that was founded in the folder.
func (d *Dir) Authority() (*identity.Authority, error) {
	authority, err := read(d.file(authorityFile), identity.ParseAuthority)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds no cluster: "+
			"name the manager's folder, or found one with `shoal manage` or `shoal create`", d.path)
	}
	return authority, err
}

// rotationFile copies a fact from the store, so that `shoal token` needs no running manager.
const rotationFile = "rotation"

// Rotation returns the name of the present join token, which is empty for the first.
func (d *Dir) Rotation() (string, error) {
	name, err := readIfAny(d.file(rotationFile))
	return strings.TrimSpace(string(name)), err
}

// KeepRotation records the name of the present join token.
func (d *Dir) KeepRotation(name string) error {
	if known, err := d.Rotation(); err == nil && known == name {
		return nil
	}
	return d.write(rotationFile, []byte(name+"\n"))
}
