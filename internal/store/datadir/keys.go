package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// Keys is all that a manager's folder holds beside the store, as in its files. The manager
// of a list or a file has only a node key.
type Keys struct {
	Node      []byte `json:"node"`
	Authority []byte `json:"authority,omitempty"`
	Address   []byte `json:"address,omitempty"`
	Peers     []byte `json:"peers,omitempty"`
}

// Keys reads the keys of a manager, which may be running.
func (d *Dir) Keys() (keys Keys, err error) {
	if !exists(d.Store()) {
		return keys, fmt.Errorf("%s holds no store: name the folder in which a manager has run", d.path)
	}
	if keys.Node, err = os.ReadFile(d.file(keyFile)); err != nil {
		return keys, err
	}
	if keys.Authority, err = readIfAny(d.file(authorityFile)); err != nil {
		return keys, err
	}
	if keys.Address, err = readIfAny(d.file(addressFile)); err != nil {
		return keys, err
	}
	_, authority, err := keys.Parse()
	if err != nil {
		return keys, fmt.Errorf("%s: %w", d.path, err)
	}
	if authority != nil {
		keys.Peers, err = readIfAny(d.Peers(authority.Cluster()))
	}
	return keys, err
}

// Parse checks the keys, and returns the manager's ID and its cluster's secrets, if any.
func (k Keys) Parse() (id string, authority *identity.Authority, err error) {
	key, err := identity.ParseKey(k.Node)
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", keyFile, err)
	}
	if k.Address != nil {
		if err := json.Unmarshal(k.Address, new(Address)); err != nil {
			return "", nil, fmt.Errorf("%s: %w", addressFile, err)
		}
	}
	if k.Authority != nil {
		if authority, err = identity.ParseAuthority(k.Authority); err != nil {
			return "", nil, fmt.Errorf("%s: %w", authorityFile, err)
		}
	}
	return identity.KeyID(key), authority, nil
}

func readIfAny(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
