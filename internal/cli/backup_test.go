package cli

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// stoppedManager returns the folder of a manager that has run, and a backup of it.
func stoppedManager(t *testing.T) (dir, file string) {
	t.Helper()
	dir, file = newDir(t), filepath.Join(t.TempDir(), "shoal.backup")
	manager, _ := startManager(t, manage(dir))
	manager.stop(t)
	succeed(t, "backup", file, "--data-dir", dir)
	return dir, file
}

// filesIn returns the content of each file under dir.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files, folder := map[string]string{}, os.DirFS(dir)
	check(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		files[name] = string(data)
		return err
	}))
	return files
}

func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := filesIn(t, dir); !cmp.Equal(got, want) {
		t.Errorf("the files in %s differ: %.2000s", dir, cmp.Diff(want, got))
	}
}

func generationIn(t *testing.T, path string) int64 {
	t.Helper()
	dir, err := datadir.Open(path)
	check(t, err)
	authority, err := dir.Authority()
	check(t, err)
	return authority.Generation()
}

func TestBackupThroughStdoutChangesNothing(t *testing.T) {
	t.Parallel()
	dir, file := stoppedManager(t)
	before := filesIn(t, dir)
	check(t, os.WriteFile(file, []byte(succeed(t, "backup", "-", "--data-dir", dir)), 0o600))
	wantFiles(t, dir, before)

	restored := newDir(t)
	succeed(t, "restore", file, "--data-dir", restored)
	if got, old := succeed(t, "token", "--data-dir", restored), succeed(t, "token", "--data-dir", dir); got == old {
		t.Errorf("the join URL is still %s, which may have been rotated away since the backup", got)
	}
	if got, old := generationIn(t, restored), generationIn(t, dir); got <= old {
		t.Errorf("the generation is %d, want more than %d", got, old)
	}
}

func TestBackupIsNotShownOnATerminal(t *testing.T) {
	t.Parallel()
	screen, terminal, err := pty.Open()
	check(t, err)
	defer screen.Close()
	defer terminal.Close()
	var stderr strings.Builder
	status := Run(t.Context(), []string{"backup", "-", "--data-dir", newDir(t)}, terminal, &stderr)
	if status != 1 || !strings.Contains(stderr.String(), "terminal") {
		t.Errorf("said %q, want a refusal", &stderr)
	}
}

func TestRestoreWritesNothingFromABadFile(t *testing.T) {
	t.Parallel()
	_, file := stoppedManager(t)
	good, err := os.ReadFile(file)
	check(t, err)
	flipped := slices.Clone(good)
	flipped[len(good)/2] ^= 1
	for _, test := range []struct {
		content []byte
		want    string
	}{
		{nil, "not a file that `shoal backup` wrote"},
		{make([]byte, 1<<16), "not a file that `shoal backup` wrote"},
		{good[:20], "damaged or cut short"},
		{good[:len(good)-1], "damaged or cut short"},
		{flipped, "damaged or cut short"},
		{bytes.Replace(good, []byte(" 1 "), []byte(" 2 "), 1), "format 2, and this Shoal reads up to format 1"},
	} {
		dir := newDir(t)
		check(t, os.WriteFile(file, test.content, 0o600))
		start(t, "restore", file, "--data-dir", dir).wantFailure(t, test.want)
		wantFiles(t, dir, map[string]string{})
	}
}

func TestRestoreNeverOverwrites(t *testing.T) {
	t.Parallel()
	dir, file := stoppedManager(t)
	before := filesIn(t, dir)
	start(t, "restore", file, "--data-dir", dir).wantFailure(t, "never overwrites")
	wantFiles(t, dir, before)
}

func TestInterruptedRestoreStartsNoCluster(t *testing.T) {
	t.Parallel()
	_, file := stoppedManager(t)
	saved, err := readBackup(file, nil)
	check(t, err)
	dir := newDir(t)
	_, err = datadir.Restore(dir, saved.Keys, func(store string) error {
		check(t, os.Mkdir(store, 0o700))
		check(t, os.WriteFile(filepath.Join(store, "raft.db"), []byte("half"), 0o600))
		return os.ErrClosed
	})
	if err == nil {
		t.Fatal("the restore succeeded without a store")
	}
	start(t, manage(dir)...).wantFailure(t, "run `shoal restore` again")
	start(t, "create", "--data-dir", dir).wantFailure(t, "run `shoal restore` again")

	succeed(t, "restore", file, "--data-dir", dir)
	manager, _ := startManager(t, manage(dir))
	manager.stop(t)
}

func TestRecoverKeepsTheOldStoreAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	path, _ := stoppedManager(t)
	dir, err := datadir.Open(path)
	check(t, err)
	check(t, dir.Share())
	for range 2 {
		store, generation := filesIn(t, dir.Store()), generationIn(t, path)
		succeed(t, "recover", "--data-dir", path)
		raised := generationIn(t, path)
		if raised <= generation || dir.Shared() {
			t.Errorf("generation %d after %d, shared %t", raised, generation, dir.Shared())
		}
		wantFiles(t, fmt.Sprintf("%s.before-%d", dir.Store(), raised), store)
	}
	manager, _ := startManager(t, manage(path))
	manager.stop(t)
}

func TestEmptyStoreIsNeitherSavedNorRecovered(t *testing.T) {
	t.Parallel()
	founder, joiner := newDir(t), newDir(t)
	url := succeed(t, "create", "--manager", "--data-dir", founder, "--advertise", "127.0.0.1", "--gossip-port", "1")
	manager, _ := startManager(t, manage(joiner, url))
	manager.stop(t)

	for dir, want := range map[string]string{founder: "holds no store", joiner: "it is empty"} {
		before := filesIn(t, dir)
		start(t, "recover", "--data-dir", dir).wantFailure(t, want)
		start(t, "backup", "-", "--data-dir", dir).wantFailure(t, want)
		wantFiles(t, dir, before)
	}
}
