package saved

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
)

// saved returns a node that has one of everything, and its file, which is up to date.
func saved(t *testing.T) (*enginetest.Node, *File) {
	t.Helper()
	n := enginetest.New(t, "n1")
	n.Post("/volumes/create", `{"Name":"data"}`)
	n.Post("/networks/create", `{"Name":"back"}`)
	n.Post("/containers/create?name=db", `{"Image":"busybox","Cmd":["top"],
		"HostConfig":{"Binds":["data:/d"],"Memory":99999999,
		"PortBindings":{"80/tcp":[{"HostPort":"8080"}]}},"ExposedPorts":{"80/tcp":{}}}`)
	n.Post("/containers/db/start", "")
	log, _ := test.NewNullLogger()
	file := NewFolder(filepath.Join(t.TempDir(), "views"), log).File(n.Watch().Engine)
	file.Begin()
	file.Wait()
	return n, file
}

// restored returns the view that a new process would have from a file.
func restored(t *testing.T, file *File) (view.Snapshot, view.State) {
	t.Helper()
	twin := enginetest.New(t, "n1").Watch().Engine
	twin.Watcher.Lost(os.ErrClosed)
	if err := twin.Restore(view.Snapshot{Info: &engine.Info{}}); err != nil {
		t.Fatal(err)
	}
	file.folder.File(twin).Restore()
	snapshot, _ := twin.Mirror.Snapshot()
	return snapshot, twin.Status().State
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRestoredViewIsTheSavedOne(t *testing.T) {
	n, file := saved(t)
	want, _ := n.Engine.Mirror.Snapshot()
	got, state := restored(t, file)
	// Only a container's own fields and shared text are not to be kept, so any other new field fails here.
	options := []cmp.Option{
		cmpopts.IgnoreTypes(n.Engine, engine.Traits{}, engine.Shared{}), cmpopts.IgnoreUnexported(view.Container{}),
		cmpopts.EquateEmpty(), cmpopts.EquateComparable(want.Info.IP),
	}
	if diff := cmp.Diff(want, got, options...); diff != "" || state != view.Unhealthy {
		t.Errorf("the node is %s, and its view (-want +got):\n%s", state, diff)
	}
	for path, want := range map[string]os.FileMode{file.path: 0o600, file.folder.path: 0o700} {
		if mode := must(os.Stat(path)).Mode().Perm(); mode != want {
			t.Errorf("%s has mode %o, want %o", path, mode, want)
		}
	}
}

func TestChangesAreAppendedAndTheFileStaysBounded(t *testing.T) {
	n, file := saved(t)
	db, whole := n.Engine.Mirror.Containers()[0], must(os.ReadFile(file.path))
	file.Record(view.Snapshot{Containers: map[string]*view.Container{db.ID: nil}})
	file.Wait()
	if added, kept := bytes.CutPrefix(must(os.ReadFile(file.path)), whole); !kept || len(added) > 200 {
		t.Errorf("a removal wrote %d bytes", len(added))
	}
	if snapshot, _ := restored(t, file); len(snapshot.Containers) != 0 || len(snapshot.Images) != 1 {
		t.Errorf("the view has %d containers and %d images, want 0 and 1", len(snapshot.Containers), len(snapshot.Images))
	}
	for range 2 * minGrowth / len(db.Summary) {
		file.Record(view.Snapshot{Containers: map[string]*view.Container{db.ID: db}})
		file.Wait()
	}
	if size := len(must(os.ReadFile(file.path))); size > minGrowth+3*len(whole) {
		t.Errorf("the file has grown to %d bytes", size)
	}
}

func TestDamagedViewCountsAsNone(t *testing.T) {
	_, file := saved(t)
	whole := string(must(os.ReadFile(file.path)))
	nonsense := `{"Info":{},"Images":[null]}`
	for name, content := range map[string]string{
		"empty":       "",
		"only a head": header,
		"cut short":   whole[:len(whole)/2],
		"torn within": whole + whole[len(header):len(header)+50] + "\n" + whole[len(header):],
		"changed":     strings.Replace(whole, `"db"`, `"dc"`, 1),
		"newer":       strings.Replace(whole, "view 1", "view 2", 1),
		"nonsense":    fmt.Sprintf("%s%s%s\n", header, checksum([]byte(nonsense)), nonsense),
	} {
		must(0, os.WriteFile(file.path, []byte(content), 0o600))
		if snapshot, _ := restored(t, file); len(snapshot.Containers)+len(snapshot.Images) > 0 {
			t.Errorf("a file that is %s was used", name)
		}
	}
}

func TestTornLastLineLosesOnlyItsOwnChange(t *testing.T) {
	n, file := saved(t)
	whole := must(os.ReadFile(file.path))
	file.Record(view.Snapshot{Containers: map[string]*view.Container{n.Engine.Mirror.Containers()[0].ID: nil}})
	file.Wait()
	removal := must(os.ReadFile(file.path))[len(whole):]
	// A kill leaves the beginning of a line. A power cut can also leave zeros in place of either end.
	half := len(removal) / 2
	for _, tail := range [][]byte{
		removal[:1], removal[:half], make([]byte, 4096), append(make([]byte, half), removal[half:]...),
	} {
		must(0, os.WriteFile(file.path, append(bytes.Clone(whole), tail...), 0o600))
		if snapshot, _ := restored(t, file); len(snapshot.Containers) != 1 {
			t.Errorf("with %q at its end, the view has %d containers, want 1", tail, len(snapshot.Containers))
		}
	}
}

func TestViewThatCannotBeWrittenIsDroppedUntilItCan(t *testing.T) {
	_, file := saved(t)
	obstacle := filepath.Join(file.path+draftSuffix, "obstacle")
	must(0, os.MkdirAll(obstacle, 0o700))
	file.room = 0
	file.Record(view.Snapshot{})
	file.Wait()
	if _, err := read(file.path); err == nil {
		t.Error("the outdated view is still there")
	}
	must(0, os.RemoveAll(filepath.Dir(obstacle)))
	go file.folder.Run(t.Context())
	await.Equal(t, "the view's being back", true, func() bool { _, err := read(file.path); return err == nil })
}
