package store

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// MaxHostPaths bounds the table of host paths. When it is full, the record written longest ago is dropped.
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

type hostPathRows struct {
	Writes  int64           `json:"writes"`
	Records sortedHostPaths `json:"records,omitempty"`
}

// sortedHostPaths is sorted by path, so the paths in a folder follow each other. It is stored as an object by path.
type sortedHostPaths []hostPathRow

func (rows sortedHostPaths) MarshalJSON() ([]byte, error) {
	byPath := make(map[string]hostPathRow, len(rows))
	for _, row := range rows {
		byPath[row.HostPath.Path] = row
	}
	return json.Marshal(byPath)
}

func (rows *sortedHostPaths) UnmarshalJSON(data []byte) error {
	var byPath map[string]hostPathRow
	err := decodeStrictly(data, &byPath)
	*rows = slices.SortedFunc(maps.Values(byPath), func(a, b hostPathRow) int { return a.compare(b.HostPath.Path) })
	return err
}

type hostPathRow struct {
	HostPath HostPath `json:"hostPath"`
	// Serial is the table's count of writes when this one was made.
	Serial int64 `json:"serial"`
}

func (row hostPathRow) compare(path string) int { return strings.Compare(row.HostPath.Path, path) }

// HostPathTable holds, for each path that containers mount, which node's files they have been given.
type HostPathTable struct{ table }

// Get returns the record of a path, which is zero if there is none. A record that is
// expiring will be dropped before long, unless it is written again.
func (t HostPathTable) Get(path string) (record HostPath, expiring bool) {
	t.read(func(st state) {
		if i, found := st.HostPaths.find(path); found {
			row := st.HostPaths.Records[i]
			record, expiring = row.HostPath, st.HostPaths.Writes-row.Serial > MaxHostPaths/2
		}
	})
	return record, expiring
}

// Below returns the records of the paths in a folder, at any depth.
func (t HostPathTable) Below(dir string) (records []HostPath) {
	t.read(func(st state) {
		first, _ := st.HostPaths.find(dir + "/")
		end, _ := st.HostPaths.find(dir + "0") // the character after the slash
		for _, row := range st.HostPaths.Records[first:end] {
			records = append(records, row.HostPath)
		}
	})
	return records
}

// Put replaces a record.
func (t HostPathTable) Put(ctx context.Context, record HostPath) error {
	return t.commit(ctx, "record the node of path "+record.Path, command{PutHostPath: &record})
}

// find returns where a path's row is, or would be.
func (r *hostPathRows) find(path string) (i int, found bool) {
	return slices.BinarySearchFunc(r.Records, path, hostPathRow.compare)
}

func (r *hostPathRows) put(record HostPath) {
	r.Writes++
	row := hostPathRow{HostPath: record, Serial: r.Writes}
	if i, found := r.find(record.Path); found {
		r.Records[i] = row
	} else {
		r.Records = slices.Insert(r.Records, i, row)
	}
	if len(r.Records) > MaxHostPaths {
		oldest := slices.MinFunc(r.Records, func(a, b hostPathRow) int { return cmp.Compare(a.Serial, b.Serial) })
		i, _ := r.find(oldest.HostPath.Path)
		r.Records = slices.Delete(r.Records, i, i+1)
	}
}
