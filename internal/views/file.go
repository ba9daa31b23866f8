package views

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
)

const (
	// A file is written anew once its changes are larger than the whole view by minGrowth.
	minGrowth   = 256 << 10
	draftSuffix = ".new"
)

// File is one node's saved view. It is safe for concurrent use.
type File struct {
	folder *Folder
	engine *engine.Engine
	path   string

	mu      sync.Mutex
	open    bool             // between Begin and Close
	pending *engine.Snapshot // the changes that are yet to be written
	writing bool             // one goroutine at a time writes, for as long as there are any
	failed  bool
	writers sync.WaitGroup

	// room is how much may be appended before the file is written anew. Only the writer touches it.
	room int
}

// File returns the saved view of an engine.
func (d *Folder) File(e *engine.Engine) *File {
	return &File{folder: d, engine: e, path: filepath.Join(d.path, fileName(e.ID))}
}

// Restore gives the engine the saved view, if there is one that can be used.
func (f *File) Restore() {
	view, found, err := read(f.path)
	if found {
		err = f.engine.Restore(view)
	}
	if err != nil {
		f.folder.log.WithError(err).Warnf("Ignoring %s, so what node %s holds is unknown until it answers", f.path, f.engine.Name())
	}
}

// Begin saves the engine's whole mirror, and has Record take effect. It does not block, and
// does nothing a second time.
func (f *File) Begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.open {
		f.open = true
		f.queue(engine.Snapshot{})
	}
}

// Record saves a change that the engine's mirror shows. It does not block. F may be nil.
func (f *File) Record(change engine.Snapshot) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open {
		f.queue(change)
	}
}

// queue is called with f.mu held.
func (f *File) queue(change engine.Snapshot) {
	if f.pending == nil {
		f.pending = new(engine.Snapshot)
	}
	f.pending.Merge(change)
	if !f.failed { // else the next flush tries, since each try encodes the whole view
		f.startWriter()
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
func (f *File) Remove() { _ = os.Remove(f.path) } // or else the next start does

// startWriter is called with f.mu held.
func (f *File) startWriter() {
	if f.writing {
		return
	}
	f.writing = true
	f.writers.Go(func() {
		for f.writeNext() {
		}
	})
}

// writeNext reports whether there was anything to write.
func (f *File) writeNext() bool {
	f.folder.turns <- struct{}{}
	defer func() { <-f.folder.turns }()
	f.mu.Lock()
	change := f.pending
	f.pending, f.writing = nil, change != nil
	f.mu.Unlock()
	if change == nil {
		return false
	}
	err := f.write(*change)
	if err != nil {
		f.room = 0
		f.Remove()
	}
	f.mu.Lock()
	f.failed = err != nil
	f.mu.Unlock()
	f.folder.noteWrite(f, err)
	return true
}

func (f *File) write(change engine.Snapshot) error {
	if f.room <= 0 {
		if whole, ok := f.engine.Snapshot(); ok { // or else the manager is stopping, and the change is all there is
			return f.rewrite(whole)
		}
	}
	change.Time = f.engine.ChangedAt()
	line, err := encode(change)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	f.room -= len(line)
	return errors.Join(err, file.Close())
}

// rewrite does not wait for the disk, as the changes that follow would wait with it. Labels,
// commands and volume options may hold secrets, so only the owner can read the file.
func (f *File) rewrite(whole engine.Snapshot) error {
	line, err := encode(whole)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(f.folder.path, 0o700); err != nil {
		return err
	}
	draft := f.path + draftSuffix
	if err := os.WriteFile(draft, append([]byte(header), line...), 0o600); err != nil {
		_ = os.Remove(draft) // it would keep a full disk full
		return err
	}
	f.room = len(line) + minGrowth
	return os.Rename(draft, f.path)
}

// flush takes the file to the disk, or tries again to write it.
func (f *File) flush() {
	f.mu.Lock()
	if f.failed && f.open {
		f.pending = new(engine.Snapshot)
		f.startWriter()
	}
	f.mu.Unlock()
	if file, err := os.OpenFile(f.path, os.O_WRONLY, 0); err == nil {
		_ = file.Sync() // what a power cut tears is found by its checksum
		_ = file.Close()
	}
}
