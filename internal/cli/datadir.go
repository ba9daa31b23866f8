package cli

import (
	"crypto/ed25519"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// dataDirFlag is --data-dir. Its methods name the flag in their errors.
type dataDirFlag struct{ path string }

func (f *dataDirFlag) register(flags *pflag.FlagSet) {
	fallback, _ := datadir.Default() // open reports a failure, if it matters
	flags.StringVar(&f.path, "data-dir", fallback, "`folder` for this node's keys and state")
}

func (f *dataDirFlag) open(open func(string) (*datadir.Dir, error)) (dir *datadir.Dir, err error) {
	path := f.path
	if path == "" {
		if path, err = datadir.Default(); err != nil {
			return nil, dataDirError(err)
		}
	}
	dir, err = open(path)
	return dir, dataDirError(err)
}

// readCluster returns the folder of a manager, which may be running, and its cluster's secrets.
func (f *dataDirFlag) readCluster() (*datadir.Dir, *identity.Authority, error) {
	dir, err := f.open(datadir.Open)
	if err != nil {
		return nil, nil, err
	}
	authority, err := dir.Authority()
	return dir, authority, dataDirError(err)
}

// foundCluster is readCluster, but founds the cluster if there is none.
func (f *dataDirFlag) foundCluster() (*datadir.Dir, *identity.Authority, error) {
	dir, err := f.open(datadir.Create)
	if err != nil {
		return nil, nil, err
	}
	authority, err := dir.Found()
	return dir, authority, dataDirError(err)
}

// home is the data folder of the node that this process runs.
type home struct {
	*datadir.Dir
	key     ed25519.PrivateKey
	release func()
}

// occupy claims the folder for a node to run in.
func (f *dataDirFlag) occupy() (*home, error) {
	dir, err := f.open(datadir.Create)
	if err != nil {
		return nil, err
	}
	unlock, err := dir.Lock()
	if err != nil {
		return nil, dataDirError(err)
	}
	key, err := dir.Key()
	if err != nil {
		unlock()
		return nil, dataDirError(err)
	}
	return &home{Dir: dir, key: key, release: unlock}, nil
}

func dataDirError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--data-dir: %w", err)
}
