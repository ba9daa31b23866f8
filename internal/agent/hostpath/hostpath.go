// Package hostpath describes a path of this machine, in a way that lets a manager compare it
// with the same path on other machines.
package hostpath

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Detail says how closely to look at a path. Each level includes those before it.
type Detail int

// The levels of detail.
const (
	Existence Detail = iota // fills Known and Missing
	Contents                // fills the rest, but gives a large tree no digest
	Outline                 // gives a large tree a digest of the names and sizes in its top levels
)

// State is what is at a path. Agents of the first release give only Known and Missing.
type State struct {
	// Known is false if the agent cannot tell, as when it lacks permission or runs in a container.
	Known bool `json:"known"`
	// Missing is how many of the path's last elements do not exist.
	Missing int `json:"missing"`
	// Empty is set for a folder that holds nothing but folders, which is what an engine
	// makes in place of a missing path.
	Empty bool `json:"empty,omitempty"`
	// Network is set if the path is on a network file system.
	Network bool `json:"network,omitempty"`
	// ID is the same on two nodes if what one of them writes there, the other reads.
	ID uint64 `json:"id,omitempty"`
	// Digest is the same on two nodes that have copies of the same files. It is zero if the
	// files cannot be compared.
	Digest uint64 `json:"digest,omitempty"`
}

// Exists reports whether the path is known to be there.
func (s State) Exists() bool { return s.Known && s.Missing == 0 }

// Describe looks at an absolute path. If ctx ends first, the state has no digest.
func Describe(ctx context.Context, name string, detail Detail) State {
	if !path.IsAbs(name) {
		return State{}
	}
	name = path.Clean(name)
	state := locate(name)
	if !state.Exists() || detail == Existence {
		return state
	}
	info, err := os.Stat(name)
	if err != nil {
		return State{}
	}
	state.ID, state.Network = identify(name, info)
	state.Empty = info.IsDir() && holdsOnlyFolders(name)
	if !state.Empty && !state.Network {
		state.Digest = digest(ctx, name, info, detail)
	}
	return state
}

// locate counts how many of a path's last elements do not exist.
func locate(name string) State {
	for missing := 0; ; missing, name = missing+1, path.Dir(name) {
		_, err := os.Stat(name)
		if absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR); !absent || name == "/" {
			return State{Known: err == nil, Missing: missing}
		}
	}
}

// shortSum returns a 64-bit hash. That is enough to tell the copies in a cluster apart, and small enough for a manager
// to keep one for each node.
func shortSum(text []byte) uint64 {
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}

// Within reports whether name is dir or lies below it. Both are clean and absolute.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// A path is described again for each container that mounts it, so the work is bounded.
const (
	// A tree within these two limits is small, and is read in full.
	smallEntries = 2000
	smallBytes   = 64 << 20
	// Of a large tree, only the names and sizes in the top levels are read.
	outlineLevels  = 2
	outlineEntries = 200_000
	// emptyTreeEntries is more folders than engines would create, as mount points, below a path that was missing.
	emptyTreeEntries = 64
)

var (
	errTooLarge = errors.New("too large to read")
	errSpecial  = errors.New("neither a file, a folder nor a link")
)

// walker visits a tree in the order of its names, without following links. filepath.WalkDir does not serve: it reads
// the whole of each folder first, however many entries that has.
type walker struct {
	entries int // how many more it may visit
	visit   func(name string, info fs.FileInfo) error
}

// walk visits what is in dir, down to the given number of levels.
func (w *walker) walk(dir string, levels int) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	entries, err := folder.ReadDir(w.entries + 1)
	_ = folder.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if w.entries -= len(entries); w.entries < 0 {
		return errTooLarge
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		if err == nil {
			err = w.visit(name, info)
		}
		if err == nil && info.IsDir() && levels > 1 {
			err = w.walk(name, levels-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func holdsOnlyFolders(dir string) bool {
	w := walker{entries: emptyTreeEntries, visit: func(_ string, info fs.FileInfo) error {
		if !info.IsDir() {
			return fs.SkipAll
		}
		return nil
	}}
	return w.walk(dir, emptyTreeEntries) == nil
}

// digest returns a hash of a file or a tree. It returns zero for what cannot be compared, such as a socket or a
// large file.
func digest(ctx context.Context, root string, info fs.FileInfo, detail Detail) uint64 {
	sum := sha256.New()
	err := hashContents(ctx, sum, root, info)
	if errors.Is(err, errTooLarge) && info.IsDir() && detail == Outline {
		err = hashOutline(ctx, sum, root)
	}
	if err != nil {
		return 0
	}
	return shortSum(sum.Sum(nil))
}

// hashContents lists the tree first, so that it reads and hashes nothing of one that is too large.
func hashContents(ctx context.Context, sum hash.Hash, root string, info fs.FileInfo) error {
	type file struct {
		name string
		info fs.FileInfo
	}
	var files []file
	var size int64
	w := walker{entries: smallEntries, visit: func(name string, info fs.FileInfo) error {
		files = append(files, file{name, info})
		if size += sizeOf(info); size > smallBytes {
			return errTooLarge
		}
		return ctx.Err()
	}}
	err := w.visit(root, info)
	if err == nil && info.IsDir() {
		err = w.walk(root, smallEntries)
	}
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := errors.Join(ctx.Err(), hashFile(sum, strings.TrimPrefix(f.name, root), f.name, f.info)); err != nil {
			return err
		}
	}
	return nil
}

func hashFile(sum hash.Hash, relative, name string, info fs.FileInfo) error {
	_, _ = fmt.Fprintf(sum, "%q %v %d\n", relative, info.Mode(), sizeOf(info))
	switch info.Mode().Type() {
	case fs.ModeDir:
		return nil
	case fs.ModeSymlink:
		target, err := os.Readlink(name)
		_, _ = io.WriteString(sum, target)
		return err
	case 0:
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.CopyN(sum, file, info.Size())
		return err
	}
	return errSpecial
}

func hashOutline(ctx context.Context, sum hash.Hash, root string) error {
	w := walker{entries: outlineEntries, visit: func(name string, info fs.FileInfo) error {
		_, _ = fmt.Fprintf(sum, "%q %v %d\n", strings.TrimPrefix(name, root), info.Mode().Type(), sizeOf(info))
		return ctx.Err()
	}}
	return w.walk(root, outlineLevels)
}

// sizeOf leaves out a folder's own size, which depends on its file system and on what it once held.
func sizeOf(info fs.FileInfo) int64 {
	if info.IsDir() {
		return 0
	}
	return info.Size()
}
