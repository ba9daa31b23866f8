package store

import (
	"errors"
	"fmt"
)

var errEmpty = errors.New("it is empty: no manager has run on it, or none that got to join the others")

// ReadOffline dumps the store in dir, which no manager may have open, and leaves it as it
// is. The store of one manager among several may lag, and may end in writes that were
// never acknowledged.
func ReadOffline(dir string) (Dump, error) {
	dump, err := readOffline(dir)
	if err != nil {
		return dump, fmt.Errorf("read the store in %s: %w", dir, err)
	}
	return dump, nil
}

func readOffline(dir string) (Dump, error) {
	found, err := readFolder(dir)
	if err != nil {
		return Dump{}, err
	}
	if found == nil || found.index == 0 {
		return Dump{}, errEmpty
	}
	return found.machine.dump(found.servers)
}
