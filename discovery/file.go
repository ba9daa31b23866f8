package discovery

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// maxFileSize allows 256 bytes for each of maxEngines.
const maxFileSize = 16 << 20

// maxConfirmation is the longest wait for the reading that confirms a change. With a whole
// reload interval between them, no two readings of a file that changes that often would agree.
const maxConfirmation = 3 * time.Second

// file is a Source that polls a text file.
type file struct {
	path   string
	reload time.Duration
	log    logrus.FieldLogger

	// The file seldom changes, and parsing thousands of lines would be much of an idle manager's work.
	lastData    []byte
	lastEntries []Entry
}

func (f *file) Watch(ctx context.Context, update func([]Entry)) error {
	report := onlyChanges(update)
	var logged string // the error that was logged last
	for {
		before, first, pause := f.lastEntries, f.lastData == nil, f.reload
		switch entries, err := f.read(); {
		case err == nil && !first && !slices.Equal(entries, before):
			// The file may be half written, and a node that it lacks would be forgotten with all
			// that it holds. So a change counts once two readings agree on it.
			pause = min(pause, maxConfirmation)
		case err == nil:
			logged = ""
			report(entries)
		case err.Error() != logged:
			logged = err.Error()
			f.log.WithError(err).Warn("Cannot read the file of engines; the membership stays as it was")
		}
		if !pace.Pause(ctx, pause) {
			return nil
		}
	}
}

func (f *file) read() ([]Entry, error) {
	data, err := readFile(f.path)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(data, f.lastData) {
		entries, err := f.parse(data)
		if err != nil {
			return nil, err
		}
		f.lastData, f.lastEntries = data, entries
	}
	return slices.Clone(f.lastEntries), nil
}

// readFile is os.ReadFile for a path that may name a log or a device by mistake.
func readFile(path string) ([]byte, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	}
	return data, err
}

func (f *file) parse(data []byte) ([]Entry, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	var engines engineSet
	for i, line := range strings.Split(plainText.Replace(string(text)), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if err := engines.addList(line); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", f.path, i+1, err)
		}
	}
	return engines.entries, nil
}

// plainText converts other systems' line endings, and drops the byte order marks that end up
// in the middle of a file that was concatenated from several.
var plainText = strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n")
