package store

import (
	"context"
	"fmt"
	"strings"
)

// MaxHostPaths bounds the table of host paths. The record that was written longest ago makes room.
const MaxHostPaths = 10_000

// HostPath says which files the containers that mount a path have been given.
type HostPath struct {
	Path string `json:"path"`
	// NodeID is the node whose copy counts.
	NodeID string `json:"node"`
	// Filled is set once that copy has been seen to hold files.
	Filled bool `json:"filled,omitempty"`
	// Written is set once a container has been allowed to change it.
	Written bool `json:"written,omitempty"`
	// Uniform is set if no other node's files were known to differ when they were last compared.
	Uniform bool `json:"uniform,omitempty"`
	// ID and Digest, where they are not zero, tell which other nodes have the same files.
	ID     uint64 `json:"id,omitempty"`
	Digest uint64 `json:"digest,omitempty"`
}

type hostPathTable struct {
	Writes  int64                  `json:"writes"`
	Records map[string]hostPathRow `json:"records,omitempty"`
}

type hostPathRow struct {
	HostPath HostPath `json:"hostPath"`
	// Serial is the table's count of writes when this one was made.
	Serial int64 `json:"serial"`
}

// HostPath returns the record of a path, which is zero if there is none. A record that is
// fading will be dropped before long, unless it is written again.
func (s *Store) HostPath(path string) (record HostPath, fading bool) {
	s.machine.read(func(st state) {
		row, found := st.HostPaths.Records[path]
		record, fading = row.HostPath, found && st.HostPaths.Writes-row.Serial > MaxHostPaths/2
	})
	return record, fading
}

// HostPathsBelow returns the records of the paths in a folder, at any depth and in no order.
func (s *Store) HostPathsBelow(dir string) (records []HostPath) {
	prefix := dir + "/"
	s.machine.read(func(st state) {
		for path := range st.HostPaths.Records {
			if strings.HasPrefix(path, prefix) {
				records = append(records, st.HostPaths.Records[path].HostPath)
			}
		}
	})
	return records
}

// PutHostPath replaces a record.
func (s *Store) PutHostPath(ctx context.Context, record HostPath) error {
	if err := s.commit(ctx, command{PutHostPath: &record}); err != nil {
		return fmt.Errorf("record the node of path %s: %w", record.Path, err)
	}
	return nil
}

func (t *hostPathTable) put(record HostPath) {
	if t.Records == nil {
		t.Records = map[string]hostPathRow{}
	}
	t.Writes++
	t.Records[record.Path] = hostPathRow{HostPath: record, Serial: t.Writes}
	if len(t.Records) > MaxHostPaths {
		oldest := t.Records[record.Path]
		for _, row := range t.Records {
			if row.Serial < oldest.Serial {
				oldest = row
			}
		}
		delete(t.Records, oldest.HostPath.Path)
	}
}
