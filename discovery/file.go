package discovery

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/sirupsen/logrus"
)

// maxFileSize allows 256 bytes for each of maxEngines.
const maxFileSize = 16 << 20

// maxConfirmation is the longest wait for the reading that confirms a change. With a whole
// heartbeat between them, no two readings of a file that changes as often would agree.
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
	var logged string // the fault that the log already has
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
		select {
		case <-time.After(pause):
		case <-ctx.Done():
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
	var engines engineSet
	for i, line := range strings.Split(decodeText(data), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if err := engines.addList(line); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", f.path, i+1, err)
		}
	}
	return engines.entries, nil
}

var plainText = strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n")

// decodeText undoes what editors and shells on other systems do to a text file.
func decodeText(data []byte) string {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		data = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		data = decodeUTF16(data, binary.BigEndian)
	}
	return plainText.Replace(string(data))
}

func decodeUTF16(data []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}
