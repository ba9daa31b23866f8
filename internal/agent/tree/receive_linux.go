package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// writeBack is how much of a file is written before the disk is told to start, so that the flush finds little to do.
const writeBack = 8 << 20

// Receive replaces all that the folder dir holds, and its own metadata, with the tree that Send wrote to r. It returns
// nil only when the stream was whole, each file has the metadata that was sent, and all is on disk. After an error,
// dir may hold a part of the tree. It trusts nothing in the stream, and reads nothing beyond its end.
func Receive(ctx context.Context, dir string, r io.Reader) error {
	root, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer root.release()
	rc := &receiver{in: newDecoder(ctx, r), root: root, uid: int64(os.Geteuid()), gid: int64(os.Getegid())}
	if v := rc.in.number(); rc.in.err != nil {
		return rc.in.err
	} else if v != version {
		return fmt.Errorf("the stream has version %d, and this agent reads version %d", v, version)
	}
	if err := rc.reset(ctx); err != nil {
		return root.blame(err)
	}
	if err := rc.folder(root); err != nil {
		return root.blame(err)
	}
	if err := rc.in.close(); err != nil {
		return err
	}
	return root.flush()
}

// Flush writes to disk all that waits for it on the file system of dir.
func Flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return (&file{fd: int(f.Fd())}).flush()
}

func (f *file) flush() error { return retry("flush", func() error { return unix.Syncfs(f.fd) }) }

type receiver struct {
	in       *decoder
	root     *file
	uid, gid int64 // of new files
	scratch  [maxXattr]byte
}

// reset leaves the root empty, closed to others, and with no group or ACL for new files to inherit.
func (r *receiver) reset(ctx context.Context) error {
	if err := errors.Join(r.root.chown(r.uid, r.gid), r.root.chmod(0o700)); err != nil {
		return err
	}
	names, err := r.root.xattrNames(r.scratch[:])
	if err != nil {
		return err
	}
	for _, name := range names {
		err := retry("remove extended attribute "+name, func() error { return unix.Fremovexattr(r.root.fd, name) })
		// SELinux gives every file a label, which can be replaced but not removed. So a file that is sent without
		// one keeps what this host gave it.
		if err != nil && name != "security.selinux" {
			return err
		}
	}
	st, err := r.root.stat()
	if err != nil {
		return err
	}
	return (&walker{ctx: ctx}).empty(r.root, &st)
}

// empty removes all that an open folder holds. It lists again until nothing is left, since some file systems pass over
// entries when others are removed.
func (w *walker) empty(dir *file, st *status) error {
	for found := true; found; {
		found = false
		if _, err := unix.Seek(dir.fd, 0, io.SeekStart); err != nil {
			return os.NewSyscallError("seek", err)
		}
		err := w.each(dir, st, func(f *file, st *status) error {
			found = true
			flags := 0
			if st.kind() == unix.S_IFDIR {
				flags = unix.AT_REMOVEDIR
				if err := w.empty(f, st); err != nil {
					return err
				}
			}
			return retry("remove", func() error { return unix.Unlinkat(f.at, f.name, flags) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// name reads one part of a path, or "".
func (d *decoder) name() string {
	name := d.text(maxName)
	if !d.require(name != "." && name != ".." && !strings.ContainsAny(name, "/\x00"), "a name is a path") {
		return ""
	}
	return name
}

// folder fills an open folder. Each entry is made by a call that fails if the name is taken, so no later entry can
// replace or write through an earlier one.
func (r *receiver) folder(dir *file) error {
	for op := r.in.number(); op != opEnd; op = r.in.number() {
		f := dir.child(r.in.name())
		if !r.in.require(f.name != "", "a name is empty") {
			break
		}
		if err := errors.Join(r.entry(op, f), f.close()); err != nil {
			return f.blame(err)
		}
	}
	m := r.in.meta()
	if !r.in.require(m.kind() == unix.S_IFDIR, "a folder ends as something else") {
		return r.in.err
	}
	return r.finish(dir, m)
}

func (r *receiver) entry(op int64, f *file) error {
	if f.depth > maxDepth {
		return errTooDeep
	}
	switch op {
	case opFolder:
		if err := retry("make folder", func() error { return unix.Mkdirat(f.at, f.name, 0o700) }); err != nil {
			return err
		}
		if err := f.open(unix.O_DIRECTORY, 0); err != nil {
			return err
		}
		return r.folder(f)
	case opFile:
		m := r.in.meta()
		if err := r.create(f, m); err != nil {
			return err
		}
		return r.finish(f, m)
	case opLink:
		return r.link(f)
	}
	return fmt.Errorf("%w: an entry is of no known kind", errDamaged)
}

// create leaves out the setuid and setgid bits, which must wait for the owner.
func (r *receiver) create(f *file, m meta) error {
	var target string
	if m.kind() == unix.S_IFLNK {
		target = r.in.text(unix.PathMax)
	}
	if r.in.err != nil {
		return r.in.err
	}
	switch perm := uint32(m.mode & 0o777); m.kind() {
	case unix.S_IFREG:
		if err := f.open(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm); err != nil {
			return err
		}
		return r.contents(f, m.size)
	case unix.S_IFLNK:
		return retry("make link", func() error { return unix.Symlinkat(target, f.at, f.name) })
	case unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
		return retry("mknod", func() error { return unix.Mknodat(f.at, f.name, uint32(m.kind())|perm, int(m.device)) })
	}
	return fmt.Errorf("%w: a file is of no known kind", errDamaged)
}

func (r *receiver) contents(f *file, size int64) error {
	var end, started int64
	for length := r.in.number(); length != 0; length = r.in.number() {
		offset := r.in.number()
		r.in.require(end <= offset && offset <= size && length > 0 && length <= size-offset, "data lies outside its file")
		for end = offset + length; offset < end && r.in.err == nil; {
			p := r.in.next(end - offset)
			if err := f.transfer("write", unix.Pwrite, p, offset); err != nil {
				return err
			}
			if offset += int64(len(p)); offset-started >= writeBack {
				_ = unix.SyncFileRange(f.fd, started, offset-started, unix.SYNC_FILE_RANGE_WRITE) // only a hint
				started = offset
			}
		}
	}
	if r.in.err != nil || end == size {
		return r.in.err
	}
	return retry("truncate", func() error { return unix.Ftruncate(f.fd, size) })
}

// link makes f another name for an earlier file, which it reaches from the root through folders alone.
func (r *receiver) link(f *file) error {
	first := r.root.child(r.in.name())
	dir := &file{fd: notOpen}
	defer func() { dir.release() }()
	for name := r.in.name(); name != ""; name = r.in.name() {
		if err := first.open(unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
			return err
		}
		dir.release()
		dir, first = first, first.child(name)
	}
	if r.in.err != nil {
		return r.in.err
	}
	return retry("link", func() error { return unix.Linkat(first.at, first.name, f.at, f.name, 0) })
}

// finish gives f its metadata, and checks that the file system has kept it. The owner comes first, since a chown
// clears capabilities and the setuid and setgid bits.
func (r *receiver) finish(f *file, m meta) error {
	if m.uid != r.uid || m.gid != r.gid {
		if err := f.chown(m.uid, m.gid); err != nil {
			return err
		}
	}
	if err := r.xattrs(f); err != nil {
		return err
	}
	if err := f.setTimes(m.atime, m.mtime); err != nil {
		return err
	}
	st, err := f.stat()
	// A symbolic link has no mode of its own to set: chmod would follow it.
	if err == nil && st.mode != m.mode && st.kind() != unix.S_IFLNK {
		if err = f.chmod(m.mode); err == nil {
			st, err = f.stat()
		}
	}
	if err != nil {
		return err
	}
	return st.check(m)
}

func (r *receiver) xattrs(f *file) error {
	for name := r.in.text(maxName); name != ""; name = r.in.text(maxName) {
		value := r.in.text(maxXattr)
		if r.in.err != nil {
			break
		}
		if err := f.setXattr(name, value); err != nil {
			return err
		}
		if kept, err := f.xattr(name, r.scratch[:]); err != nil {
			return err
		} else if kept != value {
			return fmt.Errorf("the file system cannot hold the value of its extended attribute %s", name)
		}
	}
	return r.in.err
}
