// Package saved keeps a manager's last view of every node on its disk, and gets newer ones from the other managers.
// So the manager still knows what is on a node that is down, even after a restart.
//
// A node's file has a line with the whole view, and then a line for each batch of changes. So saving a container
// costs about its own size, however large the node or the cluster is. Images, volumes and networks are written as
// whole lists, since that is how they are read from the engine.
//
// A line is written at once, so that it survives the end of the process. It is flushed soon after, so that it
// survives a power cut. No request waits for either, since a busy disk delays even a plain write. If a crash tears
// the last line, the view is what it was before that line. A view that is damaged elsewhere, or that cannot be kept
// up to date, is dropped: it is better not to know than to be wrong.
package saved

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// header changes when another release would misread the file.
	header = "shoal view 1\n"

	concurrentWrites = 8
	// A round of flushes is followed by a pause that is pauseFactor times as long, within these
	// bounds. So a quiet cluster's changes reach the disk at once, and a busy one's in batches.
	minFlushPause, maxFlushPause = 100 * time.Millisecond, 2 * time.Second
	pauseFactor                  = 10
)

// Folder holds the files of all nodes. It is safe for concurrent use.
type Folder struct {
	path    string
	log     logrus.FieldLogger
	turns   chan struct{} // bounds the writes under way
	due     chan struct{} // has a value if there is something to flush
	warning rate.Sometimes

	mu        sync.Mutex
	unflushed map[*File]bool // includes those whose last write failed
}

// NewFolder returns the folder at path, which is made when it is first written to.
func NewFolder(path string, log logrus.FieldLogger) *Folder {
	return &Folder{
		path: path, log: log, turns: make(chan struct{}, concurrentWrites), due: make(chan struct{}, 1),
		warning: rate.Sometimes{Interval: time.Minute}, unflushed: map[*File]bool{},
	}
}

func fileName(nodeID string) string { return url.QueryEscape(nodeID) + ".view" }

// KeepOnly removes the views of all nodes but these.
func (d *Folder) KeepOnly(nodeIDs []string) {
	kept := make(map[string]bool, 2*len(nodeIDs))
	for _, id := range nodeIDs {
		kept[fileName(id)], kept[fileName(id)+draftSuffix] = true, true
	}
	entries, _ := os.ReadDir(d.path) // files that stay do no harm
	for _, entry := range entries {
		if !kept[entry.Name()] {
			_ = os.Remove(filepath.Join(d.path, entry.Name()))
		}
	}
}

// Run flushes the files that have been written, and retries failed writes, until ctx ends.
func (d *Folder) Run(ctx context.Context) {
	for {
		select {
		case <-d.due:
			pace.Pause(ctx, d.flush(ctx))
		case <-ctx.Done():
			return
		}
	}
}

// flush makes one round, and returns the pause before the next.
func (d *Folder) flush(ctx context.Context) time.Duration {
	d.mu.Lock()
	files := d.unflushed
	d.unflushed = map[*File]bool{}
	d.mu.Unlock()
	began, pause := time.Now(), minFlushPause
	for file := range files {
		if ctx.Err() == nil && !file.flush() {
			pause = maxFlushPause
		}
	}
	return min(max(pauseFactor*time.Since(began), pause), maxFlushPause)
}

func (d *Folder) noteWrite(file *File, err error) {
	d.mu.Lock()
	d.unflushed[file] = true
	d.mu.Unlock()
	select {
	case d.due <- struct{}{}:
	default:
	}
	if err != nil {
		d.warning.Do(func() {
			d.log.WithError(err).Warn("Cannot save the view of a node, and will keep trying: " +
				"if this manager restarts meanwhile and that node is down, it will refuse what depends on the node")
		})
	}
}

// buffers saves each change from allocating its line.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// encode appends a line to out, with a checksum and then the snapshot.
func encode(out *bytes.Buffer, snapshot view.Snapshot) error {
	start := out.Len()
	out.WriteString("00000000 ")
	documentStart := out.Len()
	if err := json.NewEncoder(out).Encode(snapshot); err != nil {
		return err
	}
	copy(out.Bytes()[start:], checksum(out.Bytes()[documentStart:out.Len()-len("\n")]))
	return nil
}

func checksum(document []byte) []byte { return fmt.Appendf(nil, "%08x ", crc32.ChecksumIEEE(document)) }

// read returns the view in a file.
func read(path string) (snapshot view.Snapshot, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return snapshot, err
	}
	data, known := bytes.CutPrefix(data, []byte(header))
	if !known {
		return snapshot, errors.New("it is damaged, or from another release")
	}
	torn := false
	for line := range bytes.Lines(data) {
		_, document, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		var change view.Snapshot
		switch {
		case !bytes.HasPrefix(line, checksum(document)):
			torn = true
		case torn || json.Unmarshal(document, &change) != nil:
			return snapshot, errors.New("it is damaged")
		default:
			snapshot.Merge(change)
		}
	}
	return snapshot, nil
}
