package holder

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "hold" {
		must(0, Run(context.Background(), os.Args[2]))
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newPath returns a path that is too long for a socket's address.
func newPath(t *testing.T) string {
	folder := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	must(0, os.Mkdir(folder, 0o700))
	return filepath.Join(folder, "holder.sock")
}

func attach(t *testing.T, path string) *Link {
	log, _ := test.NewNullLogger()
	l := Attach(path, []string{"hold"}, log)
	t.Cleanup(l.Close)
	return l
}

// holders returns the PIDs of the holders that were started for path.
func holders(path string) (pids []int) {
	for _, file := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if line, _ := os.ReadFile(file); string(line) == "shoal\x00hold\x00"+path+"\x00" {
			pids = append(pids, must(strconv.Atoi(filepath.Base(filepath.Dir(file)))))
		}
	}
	return pids
}

func awaitHolders(t *testing.T, path string, count int) {
	t.Helper()
	await.Equal(t, "the number of holders", count, func() int { return len(holders(path)) })
}

// putText has a pipe held, from which its name can be read.
func putText(l *Link, name string) {
	r, w, err := os.Pipe()
	must(0, err)
	must(w.WriteString(name))
	must(0, l.Put(name, r))
	_, _ = r.Close(), w.Close()
}

func wantHeld(t *testing.T, l *Link, names ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(l.Names())); !slices.Equal(got, names) {
		t.Fatalf("held = %q, want %q", got, names)
	}
	for _, name := range names {
		file := must(l.Get(name))
		if got := string(must(io.ReadAll(file))); got != name {
			t.Errorf("%s is the descriptor of %q", name, got)
		}
		_ = file.Close()
	}
}

func TestNextAgentGetsWhatIsHeld(t *testing.T) {
	t.Setenv("SHOAL_DISCOVERY", "a secret")
	path := newPath(t)
	first := attach(t, path)
	awaitHolders(t, path, 0)
	var names []string
	for i := range 600 { // more than a socket's buffer takes
		names = append(names, fmt.Sprintf("%03d", i))
		putText(first, names[i])
	}
	first.Drop(names[0])
	first.Close()

	pid := holders(path)[0]
	if environment := must(os.ReadFile(fmt.Sprint("/proc/", pid, "/environ"))); len(environment) > 0 {
		t.Errorf("the holder's environment is %q", environment)
	}
	if group := must(syscall.Getpgid(pid)); group != pid {
		t.Error("a signal to the agent's process group would reach the holder")
	}
	second := attach(t, path)
	wantHeld(t, second, names[1:]...)
	if got := holders(path); !slices.Equal(got, []int{pid}) {
		t.Errorf("holders = %d, want %d", got, pid)
	}
	for _, name := range names {
		second.Drop(name)
	}
	awaitHolders(t, path, 0)

	putText(second, "again")
	second.Close()
	wantHeld(t, attach(t, path), "again")
}

func TestDeadHolderIsReplaced(t *testing.T) {
	path := newPath(t)
	first := attach(t, path)
	putText(first, "kept")
	dead := holders(path)[0]
	must(0, syscall.Kill(dead, syscall.SIGKILL))
	await.Equal(t, "whether there is a new holder", true, func() bool {
		return slices.ContainsFunc(holders(path), func(pid int) bool { return pid != dead })
	})
	first.Close()
	wantHeld(t, attach(t, path), "kept")
}

func TestHolderEndsWithItsFolder(t *testing.T) {
	path := newPath(t)
	l := attach(t, path)
	putText(l, "kept")
	l.Close()
	awaitHolders(t, path, 1)
	must(0, os.RemoveAll(filepath.Dir(path)))
	awaitHolders(t, path, 0)
}

func TestHolderThatCannotStartIsTriedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "holder.sock")
	l := attach(t, path)
	putText(l, "kept")
	must(0, os.Mkdir(filepath.Dir(path), 0o700))
	awaitHolders(t, path, 1)
	l.Close()
	wantHeld(t, attach(t, path), "kept")
}
