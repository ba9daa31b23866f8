package raftlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
