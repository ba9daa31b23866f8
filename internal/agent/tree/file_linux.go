package tree

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxDepth = 10_000   // each level holds a descriptor
	maxName  = 1024     // in bytes; some file systems allow more than NAME_MAX
	maxXattr = 64 << 10 // the kernel's limit for a value, and for a file's list of names
	notOpen  = -1
)

var errTooDeep = fmt.Errorf("it lies more than %d folders deep", maxDepth)

// A file is an entry of any kind in an open folder. The root is the entry "." of itself.
type file struct {
	parent *file
	depth  int
	at     int // the folder's descriptor
	name   string
	fd     int // only folders and regular files are ever opened
}

func openRoot(dir string) (*file, error) {
	if dir == "" {
		return nil, errors.New("no folder is named")
	}
	root := &file{at: unix.AT_FDCWD, name: dir + "/"} // with the slash, dir itself may be a link
	if err := root.open(unix.O_DIRECTORY, 0); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	root.at, root.name = root.fd, "."
	return root, nil
}

func (f *file) child(name string) *file {
	return &file{parent: f, depth: f.depth + 1, at: f.fd, name: name, fd: notOpen}
}

// names returns the way from the root to f.
func (f *file) names() []string {
	var names []string
	for ; f.parent != nil; f = f.parent {
		names = append(names, f.name)
	}
	slices.Reverse(names)
	return names
}

// A fileError is an error that names its file.
type fileError struct {
	path string
	err  error
}

func (e *fileError) Error() string { return fmt.Sprintf("%q: %v", e.path, e.err) }

func (e *fileError) Unwrap() error { return e.err }

// blame names f in err, unless a file below it is named already.
func (f *file) blame(err error) error {
	if _, named := errors.AsType[*fileError](err); err == nil || named {
		return err
	}
	name := path.Join("/", strings.Join(f.names(), "/"))
	if half := maxName / 2; len(name) > maxName {
		name = name[:half] + "…" + name[len(name)-half:]
	}
	return &fileError{name, err}
}

// retry makes a system call until no signal interrupts it, which happens on FUSE and network file systems.
func retry(name string, call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError(name, err)
		}
	}
}

func (f *file) open(flags int, mode uint32) error {
	flags |= unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	return retry("open", func() (err error) {
		f.fd, err = unix.Openat(f.at, f.name, flags, mode)
		return err
	})
}

func (f *file) close() error {
	if f.fd == notOpen {
		return nil
	}
	err := unix.Close(f.fd)
	f.fd = notOpen
	return os.NewSyscallError("close", err)
}

// release closes a file for which that has nothing to report.
func (f *file) release() { _ = f.close() }

// transfer reads or writes all of p, with pread or pwrite.
func (f *file) transfer(name string, call func(int, []byte, int64) (int, error), p []byte, offset int64) error {
	for len(p) > 0 {
		switch n, err := call(f.fd, p, offset); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError(name, err)
		case n == 0:
			return errChanged
		default:
			p, offset = p[n:], offset+int64(n)
		}
	}
	return nil
}

// extents calls visit for each part of an open regular file that is no hole.
func (f *file) extents(st *status, visit func(offset, length int64) error) error {
	if 0 < st.size && st.size <= st.allocated && st.allocated <= 4096 {
		return visit(0, st.size) // most files are one block, and save the seeks
	}
	for end := int64(0); end < st.size; {
		start, err := unix.Seek(f.fd, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if err == nil {
			end, err = unix.Seek(f.fd, start, unix.SEEK_HOLE)
		}
		if err != nil {
			return os.NewSyscallError("seek", err)
		}
		if end <= start || end > st.size {
			return errChanged
		}
		if err := visit(start, end-start); err != nil {
			return err
		}
	}
	return nil
}

// procPath is a short path to a file that is not open. Before Linux 6.13, the calls for extended attributes take no
// folder's descriptor.
func (f *file) procPath() string { return fmt.Sprintf("/proc/self/fd/%d/%s", f.at, f.name) }

func (f *file) xattrNames(buffer []byte) ([]string, error) {
	var n int
	err := retry("list extended attributes", func() (err error) {
		if f.fd == notOpen {
			n, err = unix.Llistxattr(f.procPath(), buffer)
		} else {
			n, err = unix.Flistxattr(f.fd, buffer)
		}
		return err
	})
	switch {
	case errors.Is(err, errors.ErrUnsupported), err == nil && n == 0:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return strings.Split(string(buffer[:n-1]), "\x00"), nil
}

func (f *file) xattr(name string, buffer []byte) (string, error) {
	var n int
	err := retry("read extended attribute "+name, func() (err error) {
		if f.fd == notOpen {
			n, err = unix.Lgetxattr(f.procPath(), name, buffer)
		} else {
			n, err = unix.Fgetxattr(f.fd, name, buffer)
		}
		return err
	})
	return string(buffer[:max(n, 0)]), err
}

func (f *file) setXattr(name, value string) error {
	return retry("set extended attribute "+name, func() error {
		if f.fd == notOpen {
			return unix.Lsetxattr(f.procPath(), name, []byte(value), 0)
		}
		return unix.Fsetxattr(f.fd, name, []byte(value), 0)
	})
}
