package saved

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	// A file is rewritten once the changes appended to it are larger than the whole view by minGrowth.
	minGrowth   = 256 << 10
	draftSuffix = ".new"
)

// File is one node's saved view. It is safe for concurrent use.
type File struct {
	folder *Folder
	engine *view.Engine
	path   string

	mu      sync.Mutex
	open    bool           // between Begin and Close
	pending *view.Snapshot // the changes that are yet to be written
	writing bool           // a goroutine is writing, and goes on for as long as changes are pending
	failed  bool           // the file was removed after a failed write, and the next flush rewrites it
	writers sync.WaitGroup

	// room is how much may be appended before the file is written anew. Only the writer touches it.
	room int
}

// File returns the saved view of an engine.
func (d *Folder) File(e *view.Engine) *File {
	return &File{folder: d, engine: e, path: filepath.Join(d.path, fileName(e.ID))}
}

// Restore gives the engine the saved view, if there is one that can be used.
func (f *File) Restore() {
	snapshot, err := read(f.path)
	if err == nil {
		err = f.engine.Restore(snapshot)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		f.folder.log.WithError(err).
			Warnf("Ignoring %s, so what node %s holds is unknown until it answers", f.path, f.engine.Name())
	}
}

// Begin saves the engine's whole mirror. Record does nothing before that. Begin does not block, and does nothing the
// second time.
func (f *File) Begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.open {
		f.open = true
		f.queue(view.Snapshot{})
	}
}

// Record saves a change that the engine's mirror already shows. It does not block. A nil File ignores it.
func (f *File) Record(change view.Snapshot) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open && !f.failed {
		f.queue(change)
	}
}

// queue is called with f.mu held.
func (f *File) queue(change view.Snapshot) {
	if f.pending == nil {
		f.pending = new(view.Snapshot)
	}
	f.pending.Merge(change)
	if !f.writing {
		f.writing = true
		f.writers.Go(func() {
			for f.writeNext() {
			}
		})
	}
}

// Close ignores further changes. It does not block.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open = false
}

// Wait returns once the changes from before Close have been written.
func (f *File) Wait() { f.writers.Wait() }

// Remove deletes the view of a node that has left the cluster. Wait must have returned.
func (f *File) Remove() { _ = os.Remove(f.path) } // if this fails, the next start removes it

// writeNext writes the pending changes, and reports whether there were any.
func (f *File) writeNext() bool {
	f.folder.turns <- struct{}{}
	defer func() { <-f.folder.turns }()
	f.mu.Lock()
	change := f.pending
	f.pending, f.writing = nil, change != nil
	if change != nil {
		f.failed = false // from now on Record must queue changes, which the write may miss
	}
	f.mu.Unlock()
	if change == nil {
		return false
	}
	err := f.write(*change)
	if err != nil {
		f.room = 0
		f.Remove()
		f.mu.Lock()
		f.failed = true
		f.mu.Unlock()
	}
	f.folder.noteWrite(f, err)
	return true
}

func (f *File) write(change view.Snapshot) error {
	out, _ := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(out)
	out.Reset()
	if f.room <= 0 {
		if whole, ok := f.engine.Mirror.Snapshot(); ok { // if not, the manager is stopping: append the change
			return f.rewrite(out, whole)
		}
	}
	change.Time = f.engine.Mirror.ChangedAt()
	if err := encode(out, change); err != nil {
		return err
	}
	file, err := f.openToAppend()
	if err != nil {
		return err
	}
	_, err = file.Write(out.Bytes())
	f.room -= out.Len()
	return errors.Join(err, file.Close())
}

// openToAppend is called for each write, since one descriptor for each of 3,000 nodes would be too many. O_NONBLOCK
// has no effect on a regular file, but saves the four system calls with which Go would set and clear it.
func (f *File) openToAppend() (*os.File, error) {
	return os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
}

// rewrite replaces the file with the whole view. It does not sync, since later changes would have to wait for that.
// Labels, commands and volume options may hold secrets, so only the file's owner may read it.
func (f *File) rewrite(out *bytes.Buffer, whole view.Snapshot) error {
	out.WriteString(header)
	if err := encode(out, whole); err != nil {
		return err
	}
	if err := os.MkdirAll(f.folder.path, 0o700); err != nil {
		return err
	}
	draft := f.path + draftSuffix
	if err := os.WriteFile(draft, out.Bytes(), 0o600); err != nil {
		_ = os.Remove(draft) // a full disk needs the space
		return err
	}
	f.room = out.Len() + minGrowth
	return os.Rename(draft, f.path)
}

// flush syncs the file to the disk. If its last write failed, flush starts another and returns false.
func (f *File) flush() bool {
	f.mu.Lock()
	failed := f.failed
	if failed && f.open {
		f.queue(view.Snapshot{})
	}
	f.mu.Unlock()
	if file, err := f.openToAppend(); err == nil {
		_ = file.Sync() // if this fails, the checksums still reveal a torn line
		_ = file.Close()
	}
	return !failed
}
