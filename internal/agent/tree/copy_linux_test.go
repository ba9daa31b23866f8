package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// acl is user::rwx user:1234:rw- group::r-x mask::rwx other::---, as the kernel stores it.
	acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\xd2\x04\x00\x00" +
		"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x07\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	// capability is cap_net_bind_service=ep.
	capability = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

func noise(size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return string(p)
}

// traits each fill the working folder.
var traits = map[string]func(t *testing.T){
	"nothing": func(*testing.T) {},
	"contents": func(t *testing.T) {
		for _, size := range []int{0, 1, 4096, 4097, maxFrame - 1, maxFrame, writeBack + maxFrame + 1} {
			must(t, write(fmt.Sprint(size), noise(size)))
		}
	},
	"a long listing": func(t *testing.T) {
		for i := range 400 {
			must(t, os.Mkdir(fmt.Sprintf("%0200d", i), 0o755))
		}
	},
	"owners and modes": func(t *testing.T) {
		for _, mode := range []uint32{0, 0o444, 0o777, 0o4755, 0o2755, 0o2644, 0o1777, 0o7777} {
			file, dir := fmt.Sprintf("f%o", mode), fmt.Sprintf("d%o", mode)
			must(t, write(file, "x"), os.Chown(file, 1000, 4_000_000_000), unix.Chmod(file, mode))
			must(t, os.Mkdir(dir, 0o700), write(dir+"/roots", "x"), os.Chown(dir, 0, 7), unix.Chmod(dir, mode))
		}
		must(t, os.Symlink("f4755", "link"), os.Lchown("link", 5, 6), os.Chown(".", 8, 9), unix.Chmod(".", 0o3751))
	},
	"times": func(t *testing.T) {
		must(t, os.Mkdir("dir", 0o755), write("dir/file", "x"), os.Symlink("dir", "link"), unix.Mkfifo("fifo", 0o600))
		for i, name := range []string{"dir/file", "dir", "link", "fifo", "."} {
			must(t, setTimes(name, -1e18-123456789+int64(i), -987654321+int64(i)*2e18))
		}
	},
	"hard links": func(t *testing.T) {
		must(t, os.MkdirAll("a/b", 0o755), os.Mkdir("c", 0), write("a/b/1", "x"), os.Symlink("/", "link"))
		must(t, os.Link("a/b/1", "c/2"), os.Link("a/b/1", "3"), os.Link("link", "a/link"))
		must(t, unix.Mkfifo("c/fifo", 0o600), os.Link("c/fifo", "a/fifo"))
	},
	"symbolic links": func(t *testing.T) {
		for i, target := range []string{"..", "/", "nowhere", "3", strings.Repeat("x", 1000), "\xff"} {
			must(t, os.Symlink(target, fmt.Sprint(i)))
		}
	},
	"special files": func(t *testing.T) {
		for _, kind := range []uint32{unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK} {
			name := fmt.Sprint(kind)
			must(t, unix.Mknod(name, kind, int(unix.Mkdev(4000, 70000))), os.Chown(name, 1, 2), unix.Chmod(name, 0o2666))
		}
	},
	"ACLs": func(t *testing.T) {
		must(t, os.MkdirAll("dir/plain", 0o755), write("dir/plain.txt", ""), write("plain", ""), write("file", ""))
		for _, name := range []string{".", "dir"} {
			must(t, setXattr(name, "system.posix_acl_default", acl), setXattr(name, "system.posix_acl_access", acl))
		}
		must(t, setXattr("file", "system.posix_acl_access", acl), unix.Chmod("file", 0o2750), write("dir/heir", ""))
	},
	"extended attributes": func(t *testing.T) {
		must(t, write("file", "x"), os.Chown("file", 1, 1), unix.Chmod("file", 0o4755), os.Symlink("file", "link"))
		must(t, setXattr("file", "security.capability", capability), setXattr("file", "user.empty", ""))
		must(t, setXattr("file", "security.selinux", "system_u:object_r:container_file_t:s0\x00"))
		must(t, setXattr("link", "trusted.of", "the link"), setXattr(".", "user.\xff", noise(2000)))
	},
	"holes": func(t *testing.T) {
		must(t, writeAt("file", "x", 1<<20), writeAt("file", "y", 3<<20), os.Truncate("file", 5<<20))
		must(t, write("void", ""), os.Truncate("void", 1<<20))
	},
	"odd names": func(t *testing.T) {
		for _, name := range []string{"\xff\xfe", "a\nb", " ", "...", `\`, strings.Repeat("n", 255)} {
			must(t, write(name, name))
		}
	},
	"paths beyond PATH_MAX": func(t *testing.T) {
		top, err := os.Open(".")
		must(t, err)
		defer top.Close()
		for range 300 {
			name := strings.Repeat("d", 100)
			must(t, os.Mkdir(name, 0o755), os.Chdir(name)) //nolint:usetesting // t.Chdir works with whole paths
		}
		must(t, write("file", "x"), os.Symlink("file", "link"), setXattr("link", "trusted.deep", "yes"))
		must(t, os.Link("file", "again"), unix.Linkat(unix.AT_FDCWD, "file", int(top.Fd()), "top", 0))
	},
}

func TestCopyIsExact(t *testing.T) {
	needRoot(t)
	for name, fill := range traits {
		t.Run(name, func(t *testing.T) {
			source, target := t.TempDir(), t.TempDir()
			t.Chdir(source)
			fill(t)
			// What the target had must go, and pass nothing on.
			t.Chdir(target)
			must(t, os.MkdirAll("old/older", 0o500), write("old/older/file", "x"), os.Symlink(source, "link"))
			must(t, setXattr(".", "system.posix_acl_default", acl), setXattr(".", "user.old", "x"))
			must(t, os.Chown(".", 77, 77), unix.Chmod(".", 0o2777))

			before := summarize(t, source)
			var stream bytes.Buffer
			sent, err := Send(t.Context(), source, &stream)
			must(t, err, Receive(t.Context(), target, &stream))
			if after := summarize(t, source); sent != before || after != before {
				t.Errorf("the summary was %v, then %v as sent, then %v", before, sent, after)
			}
			// The copy has the access times from before the sending, so this also shows that it has changed none.
			wantSame(t, snapshot(t, source), snapshot(t, target))
		})
	}
}

func TestHolesStayHoles(t *testing.T) {
	source, target := t.TempDir(), t.TempDir()
	must(t, writeAt(source+"/file", "x", 1<<30), os.Truncate(source+"/file", 1<<40))
	stream := streamOf(t, source)
	must(t, Receive(t.Context(), target, bytes.NewReader(stream)))
	var st unix.Stat_t
	must(t, unix.Stat(target+"/file", &st))
	if counted := summarize(t, source).Bytes; st.Size != 1<<40 || max(st.Blocks*512, int64(len(stream)), counted) > 4<<20 {
		t.Errorf("the copy has %d bytes in %d blocks, from %d sent and %d counted", st.Size, st.Blocks, len(stream), counted)
	}
}

func TestSummaryCounts(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("dir", 0o755), write("dir/a", "12345"), os.Link("dir/a", "b"))
	must(t, write("c", "678"), os.Symlink("c", "d"))
	whole := summarize(t, ".")
	if whole.Bytes != 8 || whole.Files != 5 || whole.Digest == "" {
		t.Errorf("got %+v, want 8 bytes in 5 files", whole)
	}
	if got, err := Summarize(t.Context(), ".", 8); err != nil || got != whole {
		t.Errorf("at the limit: got %+v and %v", got, err)
	}
	if got, err := Summarize(t.Context(), ".", 2); err != nil || got.Bytes <= 2 || got.Bytes == 8 || got.Digest != "" {
		t.Errorf("beyond the limit: got %+v and %v", got, err)
	}
}

func TestDigestSeesEveryChange(t *testing.T) {
	for name, change := range map[string]func() error{
		"a write that hides its time": func() error { return errors.Join(write("d/f", "y"), setTimes("d/f", 1, 1)) },
		"an addition":                 func() error { return write("d/g", "") },
		"a removal":                   func() error { return os.Remove("d/f") },
		"a rename":                    func() error { return os.Rename("d/f", "d/g") },
		"an attribute":                func() error { return setXattr("d/f", "user.a", "b") },
		"the root's mode":             func() error { return os.Chmod(".", 0o711) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.Mkdir("d", 0o755), write("d/f", "x"), setTimes("d/f", 1, 1))
			before := summarize(t, ".")
			_, err := os.ReadFile("d/f")
			if err != nil || summarize(t, ".") != before {
				t.Fatalf("reading has changed the digest, or failed: %v", err)
			}
			must(t, change())
			if summarize(t, ".").Digest == before.Digest {
				t.Error("the digest is the same")
			}
		})
	}
}

type writerFunc func() error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w() }

func TestSendFailsMidway(t *testing.T) {
	for name, test := range map[string]struct {
		midway func(cancel func()) error
		want   error
	}{
		"written":   {func(func()) error { return writeAt("big", "x", 0) }, errChanged},
		"grown":     {func(func()) error { return os.Truncate("big", 9*maxFrame) }, errChanged},
		"shrunk":    {func(func()) error { return os.Truncate("big", 1) }, errChanged},
		"added to":  {func(func()) error { return write("new", "") }, errChanged},
		"cut off":   {func(func()) error { return io.ErrClosedPipe }, io.ErrClosedPipe},
		"cancelled": {func(cancel func()) error { cancel(); return nil }, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, write("big", noise(3*maxFrame)))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if _, err := Send(ctx, ".", writerFunc(func() error { return test.midway(cancel) })); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}

func TestMountsInsideAreRefused(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	must(t, os.Mkdir(dir+"/inner", 0o755), write(other+"/file", "x"))
	stream, before := streamOf(t, t.TempDir()), snapshot(t, other)
	mount(t, other, dir+"/inner", "", unix.MS_BIND, "")
	_, errSummarize := Summarize(t.Context(), dir, 0)
	_, errSend := Send(t.Context(), dir, io.Discard)
	for _, err := range []error{errSummarize, errSend, Receive(t.Context(), dir, bytes.NewReader(stream))} {
		wantError(t, err, `"/inner"`, "mounted")
	}
	wantSame(t, before, snapshot(t, other))
}

func TestImmutableFileIsRefused(t *testing.T) {
	dir := mount(t, "tmpfs", t.TempDir(), "tmpfs", 0, "")
	f, err := os.Create(dir + "/file")
	must(t, err)
	defer f.Close()
	const immutable = 0x10 // FS_IMMUTABLE_FL
	if err := unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, immutable); err != nil {
		t.Skipf("tmpfs has no such flag before Linux 6.0: %v", err)
	}
	_, err = Summarize(t.Context(), dir, 0)
	wantError(t, err, `"/file"`, "chattr")
}

func TestTargetThatFallsShort(t *testing.T) {
	for _, test := range []struct{ kind, options, want string }{
		{"tmpfs", "size=64k", "no space left"},
		{"ramfs", "", "set extended attribute user.a: operation not supported"},
	} {
		t.Run(test.kind, func(t *testing.T) {
			source := t.TempDir()
			must(t, os.Mkdir(source+"/dir", 0o755), write(source+"/dir/file", noise(1<<20)))
			must(t, setXattr(source+"/dir/file", "user.a", "b"))
			target := mount(t, test.kind, t.TempDir(), test.kind, 0, test.options)
			wantError(t, Receive(t.Context(), target, bytes.NewReader(streamOf(t, source))), `"/dir/file"`, test.want)
		})
	}
}

func TestFolderMustExist(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	_, errSummarize := Summarize(t.Context(), missing, 0)
	_, errSend := Send(t.Context(), missing, io.Discard)
	for _, err := range []error{errSummarize, errSend, Receive(t.Context(), missing, nil), Flush(missing)} {
		if !errors.Is(err, os.ErrNotExist) {
			t.Errorf("got %v, want that it does not exist", err)
		}
	}
	must(t, Flush(t.TempDir()))
}
