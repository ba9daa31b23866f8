package raftlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// Raft keeps each snapshot in a folder named TERM-INDEX-TIME.
const (
	snapshotsFolder  = "snapshots"
	unfinishedSuffix = ".tmp"
)

// snapshotFile is a snapshot as it is on the disk. Raft's own reader will not do: it needs
// to write to the folder, and silently skips a snapshot whose description it cannot read.
type snapshotFile struct {
	name     string
	position // read from the name, so that it is known even if the content is damaged

	meta   raft.SnapshotMeta
	state  []byte
	damage error
}

// readSnapshots returns the finished snapshots in a folder, the newest first.
func readSnapshots(folder string) (found []*snapshotFile, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		file := &snapshotFile{name: entry.Name()}
		parsed, _ := fmt.Sscanf(file.name, "%d-%d-", &file.term, &file.index)
		if parsed < 2 || strings.HasSuffix(file.name, unfinishedSuffix) {
			continue
		}
		if err := file.read(filepath.Join(folder, file.name)); err != nil {
			file.damage = fmt.Errorf("snapshot %s: %w", file.name, err)
		}
		found = append(found, file)
	}
	slices.SortFunc(found, func(a, b *snapshotFile) int { return cmp.Compare(b.index, a.index) })
	return found, nil
}

func (f *snapshotFile) read(path string) error {
	description, err := os.ReadFile(filepath.Join(path, "meta.json"))
	if err != nil {
		return err
	}
	var stored struct {
		raft.SnapshotMeta
		CRC []byte
	}
	if err := json.Unmarshal(description, &stored); err != nil {
		return err
	}
	f.meta = stored.SnapshotMeta
	if f.meta.ID != f.name || f.meta.Term != f.term || f.meta.Index != f.index || len(f.meta.Configuration.Servers) == 0 {
		return errors.New("its description is garbled")
	}
	if f.state, err = os.ReadFile(filepath.Join(path, "state.bin")); err != nil {
		return err
	}
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	sum.Write(f.state)
	if !bytes.Equal(sum.Sum(nil), stored.CRC) {
		return errors.New("it fails its checksum")
	}
	return nil
}
