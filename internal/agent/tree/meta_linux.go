package tree

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// meta is what a copy has in common with its original, of all that stat tells.
type meta struct {
	mode, uid, gid int64
	size           int64 // of a regular file
	device         int64
	atime, mtime   instant
}

// An instant reaches further than the nanoseconds that an int64 can count, as file systems do.
type instant struct{ sec, nsec int64 }

func instantOf(t unix.StatxTimestamp) instant { return instant{t.Sec, int64(t.Nsec)} }

func (t instant) time() time.Time { return time.Unix(t.sec, t.nsec) }

func (t instant) String() string { return t.time().UTC().Format(time.RFC3339Nano) }

func (m meta) kind() int64 { return m.mode & unix.S_IFMT }

func (e *encoder) meta(m meta) {
	e.numbers(m.mode, m.uid, m.gid, m.size, m.device, m.atime.sec, m.atime.nsec, m.mtime.sec, m.mtime.nsec)
}

func (d *decoder) meta() meta {
	n := d.number
	return meta{n(), n(), n(), n(), n(), instant{n(), n()}, instant{n(), n()}}
}

// check says how m, which the file system kept, differs from what was sent.
func (m meta) check(sent meta) error {
	const differs = "the file system cannot hold its "
	switch {
	case m.uid != sent.uid || m.gid != sent.gid:
		return fmt.Errorf(differs+"owner: %d:%d became %d:%d", sent.uid, sent.gid, m.uid, m.gid)
	case m.mode != sent.mode:
		return fmt.Errorf(differs+"mode: %#o became %#o", sent.mode, m.mode)
	case m.mtime != sent.mtime:
		return fmt.Errorf(differs+"modification time: %s became %s", sent.mtime, m.mtime)
	case m.atime != sent.atime:
		return fmt.Errorf(differs+"access time: %s became %s", sent.atime, m.atime)
	case m.size != sent.size:
		return fmt.Errorf(differs+"size: %d became %d", sent.size, m.size)
	case m.device != sent.device:
		return fmt.Errorf(differs+"device number: %#x became %#x", sent.device, m.device)
	}
	return nil
}

// status is what stat tells.
type status struct {
	meta
	id         inode
	ctime      instant
	links      int64
	allocated  int64
	attributes uint64 // STATX_ATTR_*
	marksMount bool   // whether the kernel knows STATX_ATTR_MOUNT_ROOT
}

type inode struct{ device, number uint64 }

// locate returns how the *at calls reach f: by its own descriptor if it is open, which saves looking up its name.
func (f *file) locate() (at int, name string, flags int) {
	if f.fd == notOpen {
		return f.at, f.name, unix.AT_SYMLINK_NOFOLLOW
	}
	return f.fd, "", unix.AT_EMPTY_PATH
}

func (f *file) stat() (status, error) {
	var st unix.Statx_t
	at, name, flags := f.locate()
	err := retry("stat", func() error {
		return unix.Statx(at, name, flags|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &st)
	})
	m := meta{
		mode: int64(st.Mode), uid: int64(st.Uid), gid: int64(st.Gid),
		device: int64(unix.Mkdev(st.Rdev_major, st.Rdev_minor)),
		atime:  instantOf(st.Atime), mtime: instantOf(st.Mtime),
	}
	if m.kind() == unix.S_IFREG {
		m.size = int64(st.Size)
	}
	return status{
		meta: m, id: inode{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}, ctime: instantOf(st.Ctime),
		links: int64(st.Nlink), allocated: int64(st.Blocks) * 512,
		attributes: st.Attributes, marksMount: st.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, err
}

func (f *file) chown(uid, gid int64) error {
	at, name, flags := f.locate()
	return retry("chown", func() error { return unix.Fchownat(at, name, int(uid), int(gid), flags) })
}

func (f *file) chmod(mode int64) error {
	return retry("chmod", func() error { return unix.Fchmodat(f.at, f.name, uint32(mode&0o7777), 0) })
}

func (f *file) setTimes(atime, mtime instant) error {
	// A time that does not fit is left zero, for the check to report.
	a, _ := unix.TimeToTimespec(atime.time())
	m, _ := unix.TimeToTimespec(mtime.time())
	times := [2]unix.Timespec{a, m}
	return retry("set times", func() error {
		if f.fd == notOpen {
			return unix.UtimesNanoAt(f.at, f.name, times[:], unix.AT_SYMLINK_NOFOLLOW)
		}
		// This is futimens, which package unix lacks. AT_EMPTY_PATH would need Linux 5.8.
		_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(f.fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
}
