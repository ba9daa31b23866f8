package tree

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		labtest.CannotRun(t, errors.New("it needs root"))
	}
}

// mount mounts a file system that only the calling goroutine sees. Its thread ends with the test.
func mount(t *testing.T, source, dir, kind string, flags uintptr, options string) string {
	t.Helper()
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		labtest.CannotRun(t, err)
	}
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(t, unix.Mount(source, dir, kind, flags, options))
	t.Cleanup(func() { must(t, unix.Unmount(dir, 0)) })
	return dir
}

func write(name, contents string) error { return os.WriteFile(name, []byte(contents), 0o644) }

func writeAt(name, contents string, offset int64) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte(contents), offset)
	return errors.Join(err, f.Close())
}

func setXattr(name, key, value string) error { return unix.Lsetxattr(name, key, []byte(value), 0) }

func setTimes(name string, atime, mtime int64) error {
	times := []unix.Timespec{unix.NsecToTimespec(atime), unix.NsecToTimespec(mtime)}
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, times, unix.AT_SYMLINK_NOFOLLOW)
}

func streamOf(t testing.TB, dir string) []byte {
	t.Helper()
	var stream bytes.Buffer
	_, err := Send(t.Context(), dir, &stream)
	must(t, err)
	return stream.Bytes()
}

func summarize(t testing.TB, dir string) Summary {
	t.Helper()
	summary, err := Summarize(t.Context(), dir, 0)
	must(t, err)
	return summary
}

// snapshot describes all that is in dir, with none of the package's code. It changes the access times of links.
func snapshot(t testing.TB, dir string) []string {
	t.Helper()
	var lines []string
	first := map[uint64]int{}
	var describe func(path, name string)
	describe = func(path, name string) {
		var st unix.Stat_t
		must(t, unix.Lstat(path, &st))
		if _, seen := first[st.Ino]; seen {
			lines = append(lines, fmt.Sprintf("%q is line %d", name, first[st.Ino]))
			return
		}
		first[st.Ino] = len(lines)
		lines = append(lines, fmt.Sprintf("%q %o %d:%d device %x links %d times %v %v xattrs %q",
			name, st.Mode, st.Uid, st.Gid, st.Rdev, st.Nlink, st.Atim, st.Mtim, xattrsOf(t, path)))
		kind := st.Mode & unix.S_IFMT
		if kind == unix.S_IFLNK {
			target, err := os.Readlink(path)
			must(t, err)
			lines = append(lines, "to "+target)
		}
		if kind != unix.S_IFREG && kind != unix.S_IFDIR {
			return
		}
		f, err := os.OpenFile(path, unix.O_NOATIME, 0)
		must(t, err)
		defer f.Close()
		if kind == unix.S_IFREG {
			sum := sha256.New()
			_, err := io.Copy(sum, f)
			must(t, err)
			lines = append(lines, fmt.Sprintf("%d bytes %x", st.Size, sum.Sum(nil)))
			return
		}
		names, err := f.Readdirnames(0)
		must(t, err)
		for _, name := range slices.Sorted(slices.Values(names)) {
			describe(fmt.Sprintf("/proc/self/fd/%d/%s", f.Fd(), name), name)
		}
		lines = append(lines, "end")
	}
	describe(filepath.Clean(dir), ".")
	return lines
}

func xattrsOf(t testing.TB, path string) map[string]string {
	t.Helper()
	buffer, xattrs := make([]byte, 4096), map[string]string{}
	n, err := unix.Llistxattr(path, buffer)
	must(t, err)
	for name := range strings.FieldsFuncSeq(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Lgetxattr(path, name, buffer)
		must(t, err)
		xattrs[name] = string(buffer[:n])
	}
	return xattrs
}

func wantSame(t testing.TB, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("the trees differ (-want +got):\n%s", diff)
	}
}
