package tree

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// tick is longer than a step of the coarse clock that stamps files.
const tick = 15 * time.Millisecond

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
			_ = f.close() // it was only read
			if err != nil {
				return f.blame(err)
			}
		}
	}
}

func enter(f *file, parent *status) (status, error) {
	st, err := f.settledStat()
	switch {
	case err != nil:
	case st.attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, !st.marksMount && st.id.device != parent.id.device:
		err = errMounted
	case st.kind() == unix.S_IFDIR:
		err = f.open(unix.O_DIRECTORY, 0)
	}
	return st, err
}

// settledStat waits out the tick in which f last changed, since a second change in it would leave the same times.
func (f *file) settledStat() (status, error) {
	st, err := f.stat()
	if age := time.Since(st.ctime.time()); err == nil && age >= 0 && age < tick {
		time.Sleep(tick - age)
		return f.stat()
	}
	return st, err
}
