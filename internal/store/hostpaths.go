package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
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
	Writes  int64        `json:"writes"`
	Records hostPathRows `json:"records,omitempty"`
}

// hostPathRows is sorted by path, so the paths in a folder follow each other. It is stored as an object by path.
type hostPathRows []hostPathRow

func (rows hostPathRows) MarshalJSON() ([]byte, error) {
	byPath := make(map[string]hostPathRow, len(rows))
	for _, row := range rows {
		byPath[row.HostPath.Path] = row
	}
	return json.Marshal(byPath)
}

func (rows *hostPathRows) UnmarshalJSON(data []byte) error {
	var byPath map[string]hostPathRow
	err := decodeStrictly(data, &byPath)
	*rows = slices.SortedFunc(maps.Values(byPath), func(a, b hostPathRow) int { return strings.Compare(a.HostPath.Path, b.HostPath.Path) })
	return err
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
		if i, found := st.HostPaths.find(path); found {
			row := st.HostPaths.Records[i]
			record, fading = row.HostPath, st.HostPaths.Writes-row.Serial > MaxHostPaths/2
		}
	})
	return record, fading
}

// HostPathsBelow returns the records of the paths in a folder, at any depth.
func (s *Store) HostPathsBelow(dir string) (records []HostPath) {
	s.machine.read(func(st state) {
		first, _ := st.HostPaths.find(dir + "/")
		end, _ := st.HostPaths.find(dir + "0") // the character after the slash
		for _, row := range st.HostPaths.Records[first:end] {
			records = append(records, row.HostPath)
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

// find returns where a path's row is, or would be.
func (t *hostPathTable) find(path string) (i int, found bool) {
	return slices.BinarySearchFunc(t.Records, path, func(row hostPathRow, path string) int { return strings.Compare(row.HostPath.Path, path) })
}

func (t *hostPathTable) put(record HostPath) {
	t.Writes++
	row := hostPathRow{HostPath: record, Serial: t.Writes}
	if i, found := t.find(record.Path); found {
		t.Records[i] = row
	} else {
		t.Records = slices.Insert(t.Records, i, row)
	}
	if len(t.Records) > MaxHostPaths {
		oldest := slices.MinFunc(t.Records, func(a, b hostPathRow) int { return cmp.Compare(a.Serial, b.Serial) })
		i, _ := t.find(oldest.HostPath.Path)
		t.Records = slices.Delete(t.Records, i, i+1)
	}
}
