package tree

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

var errMounted = errors.New("another file system is mounted there")

// A walker lists folders a piece at a time, so that their size does not matter.
type walker struct {
	ctx    context.Context
	buffer [32 << 10]byte
}

// each calls visit for each entry of an open folder, in an order that holds while the folder does not change.
// A folder comes opened. Whatever is open is closed after the visit.
func (w *walker) each(dir *file, dirStatus *status, visit func(*file, *status) error) error {
	for {
		var n int
		err := retry("list", func() (err error) {
			n, err = unix.Getdents(dir.fd, w.buffer[:])
			return err
		})
		if err != nil || n == 0 {
			return err
		}
		_, _, names := unix.ParseDirent(w.buffer[:n], -1, nil)
		for _, name := range names {
			if err := w.ctx.Err(); err != nil {
				return err
			}
			f := dir.child(name)
			st, err := enter(f, dirStatus)
			if err == nil {
				err = visit(f, &st)
			}
			f.release()
			if err != nil {
				return f.blame(err)
			}
		}
	}
}

func enter(f *file, parent *status) (status, error) {
	st, err := f.stat()
	switch {
	case err != nil:
	case f.depth > maxDepth:
		err = errTooDeep
	case st.attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, !st.marksMount && st.id.device != parent.id.device:
		err = errMounted
	case st.kind() == unix.S_IFDIR:
		err = f.open(unix.O_DIRECTORY, 0)
	}
	return st, err
}
