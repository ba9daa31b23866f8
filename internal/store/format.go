package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/atomicwriter"
)

// format rises whenever an older Shoal could not read all that this one writes.
const format = 1

// formatFile stands apart from the database, since merely opening that writes to it.
const formatFile = "format"

// writeFormat marks dir as being in this format.
func writeFormat(dir string) error {
	return atomicwriter.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, format), 0o600)
}

// readFormat returns 0 for a store that does not exist yet, and fails for one that is too new.
func readFormat(dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || found < 1 {
		return 0, fmt.Errorf("%s is damaged: it should hold a format number, such as %d", path, format)
	}
	if found > format {
		return 0, fmt.Errorf("it is in format %d, and this Shoal reads up to format %d: upgrade Shoal", found, format)
	}
	return found, nil
}

// Format returns the newest format that every manager can read. Nothing that needs a
// newer one may be written.
func (s *Store) Format() int { return 2 }
