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
	found, err := readJoined(dir)
	if err != nil {
		return Dump{}, fmt.Errorf("read the store in %s: %w", dir, err)
	}
	dump, err := found.machine.dump(found.servers)
	if len(found.servers) > 1 {
		dump.AsOf = found.written
	}
	return dump, err
}

// readJoined reads the store in dir, and fails unless its manager has founded or joined a cluster.
func readJoined(dir string) (*replay, error) {
	found, err := readFolder(dir)
	if err != nil {
		return nil, err
	}
	if found == nil || found.index == 0 || found.newcomer {
		return nil, errEmpty
	}
	return found, found.machine.failure()
}
