// Package views keeps a manager's last view of every node on its disk, and gets newer
// ones from the other managers, so that what is on a node that is down stays known.
//
// A node's file has a line with the whole view, and then a line for each batch of changes.
// So a container's change costs about its own size, however large the node or the cluster is.
// Images, volumes and networks are written in whole lists, as they are read.
//
// Lines are written in the background but at once, which is enough to survive the process, and
// are flushed a second later, to survive the machine. A view that is damaged, or cannot be
// kept up to date, counts as none: not to know is better than to be wrong.
package views

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/pace"
)

const (
	// header changes when another release would misread the file.
	header = "shoal view 1\n"

	concurrentWrites = 8
	flushInterval    = time.Second
)

// Folder holds the files of all nodes. It is safe for concurrent use.
type Folder struct {
	path    string
	log     logrus.FieldLogger
	turns   chan struct{} // bounds the writes under way
	warning rate.Sometimes

	mu      sync.Mutex
	written map[*File]bool // since the last flush, well or not
}

// NewFolder returns the folder at path, which is made when it is first written to.
func NewFolder(path string, log logrus.FieldLogger) *Folder {
	return &Folder{
		path: path, log: log, turns: make(chan struct{}, concurrentWrites),
		warning: rate.Sometimes{Interval: time.Minute}, written: map[*File]bool{},
	}
}

func fileName(nodeID string) string { return url.QueryEscape(nodeID) + ".view" }

// KeepOnly removes the views of all nodes but these.
func (d *Folder) KeepOnly(nodeIDs []string) {
	kept := make(map[string]bool, 2*len(nodeIDs))
	for _, id := range nodeIDs {
		kept[fileName(id)], kept[fileName(id)+draftSuffix] = true, true
	}
	entries, _ := os.ReadDir(d.path) // what cannot be tidied does no harm
	for _, entry := range entries {
		if !kept[entry.Name()] {
			_ = os.Remove(filepath.Join(d.path, entry.Name()))
		}
	}
}

// Run flushes what has been written, and has what has failed tried again, until ctx ends.
func (d *Folder) Run(ctx context.Context) {
	for pace.Pause(ctx, flushInterval) {
		d.mu.Lock()
		written := d.written
		d.written = map[*File]bool{}
		d.mu.Unlock()
		for file := range written {
			if ctx.Err() == nil {
				file.flush()
			}
		}
	}
}

func (d *Folder) noteWrite(file *File, err error) {
	d.mu.Lock()
	d.written[file] = true
	d.mu.Unlock()
	if err != nil {
		d.warning.Do(func() {
			d.log.WithError(err).Warn("Cannot save the view of a node, and will keep trying: " +
				"if this manager restarts meanwhile and that node is down, it will refuse what depends on the node")
		})
	}
}

// encode returns a line that has the snapshot after its checksum.
func encode(snapshot engine.Snapshot) ([]byte, error) {
	document, err := json.Marshal(snapshot)
	return fmt.Appendf(nil, "%s%s\n", checksum(document), document), err
}

func checksum(document []byte) []byte { return fmt.Appendf(nil, "%08x ", crc32.ChecksumIEEE(document)) }

// read returns the view in a file, and whether there is one.
func read(path string) (view engine.Snapshot, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return view, false, nil
	} else if err != nil {
		return view, false, err
	}
	data, known := bytes.CutPrefix(data, []byte(header))
	if !known {
		return view, false, errors.New("it is damaged, or from another release")
	}
	for line := range bytes.Lines(data) {
		_, document, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		var change engine.Snapshot
		if !bytes.HasPrefix(line, checksum(document)) || json.Unmarshal(document, &change) != nil {
			return view, false, errors.New("it is damaged")
		}
		view.Merge(change)
	}
	return view, true, nil
}
