package tree

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

var errChanged = errors.New("it changed while it was read")

// Send writes the tree in dir to w, for Receive. Its Summary is of the tree as it was sent, and equals that of
// Summarize if nothing has changed. It fails if a file changes while it is read.
func Send(ctx context.Context, dir string, w io.Writer) (Summary, error) {
	root, err := openRoot(dir)
	if err != nil {
		return Summary{}, err
	}
	defer root.release()
	if view, ok := readOnlyView(root); ok {
		defer unix.Close(view)
		root = &file{at: view, name: "."}
		if err := root.open(unix.O_DIRECTORY, 0); err != nil {
			return Summary{}, root.blame(err)
		}
		defer root.release()
	}
	s := &sender{survey: newSurvey(ctx), out: newEncoder(ctx, w)}
	s.out.numbers(version)
	summary, err := s.run(root, s.send)
	if err != nil {
		return Summary{}, err
	}
	return summary, s.out.close()
}

// readOnlyView mounts the tree read-only, where only the returned descriptor reaches it. Nothing else keeps the access
// time of a symbolic link that is read. It takes Linux 5.12 and CAP_SYS_ADMIN; the copy is as exact without.
func readOnlyView(root *file) (fd int, ok bool) {
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(root.fd, "", whole|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return 0, false
	}
	readOnly := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if unix.MountSetattr(fd, "", whole, &readOnly) != nil {
		_ = unix.Close(fd)
		return 0, false
	}
	return fd, true
}

type sender struct {
	*survey
	out     *encoder
	scratch [maxXattr]byte
}

func (s *sender) send(f *file, st *status) error {
	first, err := s.add(f, st)
	switch {
	case err != nil:
		return err
	case first != nil:
		s.out.numbers(opLink)
		s.out.text(f.name)
		for _, name := range first.names() {
			s.out.text(name)
		}
		s.out.text("")
		return s.out.err
	case st.kind() == unix.S_IFDIR:
		err = s.folder(f, st)
	default:
		err = s.file(f, st)
	}
	if err != nil {
		return err
	}
	if err := s.xattrs(f); err != nil {
		return err
	}
	now, err := f.stat()
	if err != nil {
		return err
	}
	if now.atime = st.atime; now.meta != st.meta || now.id != st.id || now.ctime != st.ctime {
		return errChanged
	}
	return s.out.err
}

func (s *sender) folder(f *file, st *status) error {
	if f.parent != nil {
		s.out.numbers(opFolder)
		s.out.text(f.name)
	}
	err := s.each(f, st, s.send)
	s.out.numbers(opEnd)
	s.out.meta(st.meta)
	return err
}

func (s *sender) file(f *file, st *status) error {
	s.out.numbers(opFile)
	s.out.text(f.name)
	s.out.meta(st.meta)
	switch st.kind() {
	case unix.S_IFREG:
		return s.contents(f, st)
	case unix.S_IFLNK:
		return retry("read link", func() error {
			n, err := unix.Readlinkat(f.at, f.name, s.scratch[:])
			if err == nil {
				s.out.text(string(s.scratch[:n]))
			}
			return err
		})
	}
	return nil
}

func (s *sender) contents(f *file, st *status) error {
	if f.fd == notOpen {
		if err := f.open(unix.O_RDONLY, 0); err != nil {
			return err
		}
	}
	err := f.extents(st, func(offset, length int64) error {
		s.out.numbers(length, offset)
		for end := offset + length; offset < end && s.out.err == nil; {
			p := s.out.next(end - offset)
			if err := f.transfer("read", unix.Pread, p, offset); err != nil {
				return err
			}
			offset += int64(len(p))
		}
		return s.out.err
	})
	s.out.numbers(0)
	return err
}

func (s *sender) xattrs(f *file) error {
	names, err := f.xattrNames(s.scratch[:])
	if err != nil {
		return err
	}
	for _, name := range names {
		value, err := f.xattr(name, s.scratch[:])
		if err != nil {
			return err
		}
		s.out.text(name)
		s.out.text(value)
	}
	s.out.text("")
	return nil
}
