package cli

import (
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// dataDirFlag is --data-dir. Its methods name the flag in their errors.
type dataDirFlag struct{ path string }

func (f *dataDirFlag) register(flags *pflag.FlagSet) {
	fallback, _ := datadir.Default() // if this fails and the default is needed, open reports it
	flags.StringVar(&f.path, "data-dir", fallback, "`folder` for this node's keys and state")
}

// open opens the folder with datadir.Open, datadir.Create or the like.
func (f *dataDirFlag) open(open func(string) (*datadir.Dir, error)) (dir *datadir.Dir, err error) {
	path := f.path
	if path == "" {
		if path, err = datadir.Default(); err != nil {
			return nil, member.DataDirError(err)
		}
	}
	dir, err = open(path)
	return dir, member.DataDirError(err)
}

// readCluster returns the folder of a manager, which may be running, its cluster's secrets and its last address.
// If found is set and the folder has no cluster yet, it first founds one.
func (f *dataDirFlag) readCluster(found bool) (dir *datadir.Dir, a *identity.Authority, at datadir.Address, err error) {
	open, secrets := datadir.Open, (*datadir.Dir).Authority
	if found {
		open, secrets = datadir.Create, (*datadir.Dir).Found
	}
	if dir, err = f.open(open); err != nil {
		return nil, nil, at, err
	}
	if a, err = secrets(dir); err == nil {
		at, err = dir.Address()
	}
	return dir, a, at, member.DataDirError(err)
}

// lock returns the folder for an agent or a manager to run in, and makes it if need be.
func (f *dataDirFlag) lock() (*member.Home, error) {
	dir, err := f.open(datadir.Create)
	if err != nil {
		return nil, err
	}
	return member.LockHome(dir)
}
