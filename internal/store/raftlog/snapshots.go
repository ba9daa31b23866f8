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

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// keptSnapshots leaves one to fall back on if the newest is damaged.
const keptSnapshots = 2

// privateSnapshots is Raft's snapshot folder, but closed to other users. Raft itself leaves it readable by all.
type privateSnapshots struct {
	*raft.FileSnapshotStore
	dir string
	log hclog.Logger
}

func openSnapshots(dir string, log hclog.Logger) (*privateSnapshots, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, log)
	if err != nil {
		return nil, err
	}
	s := &privateSnapshots{FileSnapshotStore: files, dir: filepath.Join(dir, snapshotsFolder), log: log}
	return s, errors.Join(s.removeUnfinished(), s.restrict())
}

// removeUnfinished removes what a crash or a full disk has left, which Raft keeps for ever.
func (s *privateSnapshots) removeUnfinished() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), unfinishedSuffix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}

// List leaves out damaged snapshots. Raft would send one to other managers again and again,
// and refuse to start on one even if the log has all that it held.
func (s *privateSnapshots) List() (whole []*raft.SnapshotMeta, err error) {
	found, err := readSnapshots(s.dir)
	for _, file := range found {
		if file.damage != nil {
			s.log.Error("ignoring a damaged snapshot", "error", file.damage)
		} else {
			whole = append(whole, &file.meta)
		}
	}
	return whole, err
}

// Create restricts the new files while they are still empty.
func (s *privateSnapshots) Create(
	version raft.SnapshotVersion, index, term uint64,
	servers raft.Configuration, serversIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, servers, serversIndex, transport)
	if err != nil {
		return nil, err
	}
	if err := s.restrict(); err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return sink, nil
}

func (s *privateSnapshots) restrict() error {
	return filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o600)
		if entry.IsDir() {
			mode = 0o700
		}
		return os.Chmod(path, mode)
	})
}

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
