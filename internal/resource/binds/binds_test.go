package binds_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// fleet has the nodes a, b and c, each with a folder for its file system. It stands in for
// their agents and for the store.
type fleet struct {
	t          *testing.T
	dir        string
	engines    view.Roster
	finder     *binds.Finder
	containers *inventory.Inventory
	fits       bool // whether preferred nodes have room

	mu                sync.Mutex
	silent, old       map[string]bool // by node name
	format            int
	records           map[string]store.HostPath
	questions, writes int
}

func newFleet(t *testing.T) *fleet { return newFleetOf(t, "abc") }

// newFleetOf has a node for each letter.
func newFleetOf(t *testing.T, nodes string) *fleet {
	t.Parallel()
	f := &fleet{t: t, dir: t.TempDir(), silent: map[string]bool{}, old: map[string]bool{}, format: 2}
	f.records = map[string]store.HostPath{}
	for name := range strings.SplitSeq(nodes, "") {
		f.engines.Add(enginetest.New(t, name).Watch().Engine)
		f.mkdir(name, "/")
	}
	f.containers = inventory.New()
	f.restart()
	return f
}

func (f *fleet) restart() {
	f.finder = binds.NewFinder(binds.Config{
		Engines: &f.engines, Containers: f.containers, Agents: f, Records: f, PerNode: []string{"/scratch"},
	})
}

func (f *fleet) LookUpPaths(
	ctx context.Context, id, _ string, question agent.PathsQuestion,
) (states []hostpath.State, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.questions++
	node := f.engines.ByID(id).Name()
	if f.silent[node] {
		return nil, errors.New("no answer")
	}
	for _, name := range question.Paths {
		detail := question.Details[name]
		if f.old[node] {
			detail = hostpath.Existence
		}
		states = append(states, hostpath.Describe(ctx, filepath.Join(f.dir, node, name), detail))
	}
	return states, nil
}

func (f *fleet) Format() int { return f.format }

func (f *fleet) Get(name string) (store.HostPath, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.records[name], false
}

func (f *fleet) Below(dir string) (records []store.HostPath) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, record := range f.records {
		if strings.HasPrefix(name, dir+"/") {
			records = append(records, record)
		}
	}
	return records
}

func (f *fleet) Put(_ context.Context, record store.HostPath) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes++
	f.records[record.Path] = record
	return nil
}

func (f *fleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) mkdir(nodes, name string) {
	for node := range strings.SplitSeq(nodes, "") {
		f.check(os.MkdirAll(filepath.Join(f.dir, node, name), 0o755))
	}
}

func (f *fleet) write(nodes, name, text string) {
	f.mkdir(nodes, filepath.Dir(name))
	for node := range strings.SplitSeq(nodes, "") {
		f.check(os.WriteFile(filepath.Join(f.dir, node, name), []byte(text), 0o644))
	}
}

// place goes through a create, with a scheduler that takes the wished node if it may.
func (f *fleet) place(use binds.Use, wish string) (string, error) {
	search := f.finder.NewSearch(false)
	for {
		needs, check, err := search.Plan(f.t.Context(), []binds.Use{use})
		if err != nil {
			return "", err
		}
		chosen := f.engines.Named(wish)
		for _, t := range needs {
			if t.Nodes == nil || t.Strength == locality.Preferred && !f.fits {
				continue
			}
			if nodes := t.Nodes(); len(nodes) > 0 && !slices.Contains(nodes, chosen) {
				chosen = slices.MinFunc(nodes, func(a, b *view.Engine) int { return strings.Compare(a.ID, b.ID) })
			}
		}
		if err := check.Provide(f.t.Context(), chosen); !errors.Is(err, binds.ErrNotThere) {
			return chosen.Name(), err
		}
	}
}

// expect places a container for each wish, and compares the nodes that they get.
func (f *fleet) expect(use binds.Use, wishes, want string) {
	f.t.Helper()
	var nodes []string
	for wish := range strings.SplitSeq(wishes, "") {
		node, err := f.place(use, wish)
		f.check(err)
		nodes = append(nodes, node)
	}
	if got := strings.Join(nodes, ""); got != want {
		f.t.Errorf("containers with %+v that would go to %q went to %q, want %q", use, wishes, got, want)
	}
}

func (f *fleet) expectRefusal(use binds.Use, wants ...string) {
	f.t.Helper()
	_, err := f.place(use, "c")
	for _, want := range append(wants, use.Path) {
		if err == nil || !strings.Contains(err.Error(), want) {
			f.t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

var (
	reader = binds.Use{Path: "/data", Access: binds.Read}
	writer = binds.Use{Path: "/data", Access: binds.Write}
)

func TestReadersSpreadOverCopiesAtOneQuestionEach(t *testing.T) {
	f := newFleet(t)
	f.write("ab", "/data/f", "same")
	f.write("c", "/data/f", "else")
	f.expect(reader, "a", "a")
	f.questions = 0
	f.expect(reader, "bcab", "baab")
	if f.questions != 4 || f.writes != 1 {
		t.Errorf("%d questions and %d writes, want 4 and 1", f.questions, f.writes)
	}

	f.silent["a"] = true
	f.restart()
	f.expect(reader, "c", "b")
}

func TestPathThatDiffersKeepsToOneNodeAcrossRestarts(t *testing.T) {
	f := newFleet(t)
	for _, node := range []string{"a", "b", "c"} {
		f.write(node, "/data/f", node)
	}
	f.expect(reader, "bac", "bbb")
	for _, text := range []string{"1", "2", "3"} {
		f.write("b", "/data/f", text)
		f.restart()
		f.expect(reader, "ac", "bb")
	}
	if f.writes != 2 {
		t.Errorf("%d writes, want one for the first use and one for the first change", f.writes)
	}
	f.silent["b"] = true
	f.restart()
	f.expect(reader, "a", "b") // which the cluster refuses if that node is down
}

func TestCopyThatChangesIsLeftOutUntilAllHave(t *testing.T) {
	f := newFleet(t)
	f.write("abc", "/data", "old")
	f.expect(reader, "abc", "abc")
	f.write("a", "/data", "new")
	f.expect(reader, "cab", "cbb")
	f.write("bc", "/data", "new")
	f.expect(reader, "cab", "cab")
}

func TestWhatAWriterLeavesIsSeenByAllWhoFollow(t *testing.T) {
	f := newFleet(t)
	f.write("abc", "/data/sub/f", "seed")
	f.expect(writer, "ca", "ca")
	f.ran(writer, "b")
	f.expect(reader, "ac", "ac")
	f.write("b", "/data/sub/f", "more")
	f.expect(reader, "ac", "bb")
	f.expect(writer, "ac", "bb")
	f.expect(binds.Use{Path: "/data/sub", Access: binds.Read}, "a", "b")
}

func TestWritersSpreadOverASharedFolder(t *testing.T) {
	f := newFleet(t)
	f.mkdir("a", "/data")
	f.check(os.Symlink(filepath.Join(f.dir, "a/data"), filepath.Join(f.dir, "b/data")))
	f.silent["c"] = true
	f.expect(writer, "ab", "ab")
	f.silent["a"] = true
	f.restart()
	f.expect(writer, "a", "b")
}

func TestLeftoverFolderYieldsToFiles(t *testing.T) {
	f := newFleet(t)
	f.expect(writer, "a", "a")
	f.mkdir("a", "/data/nested")
	f.expect(writer, "b", "a")
	f.write("b", "/data/f", "real")
	f.expect(writer, "aac", "bbb")

	f.check(os.Remove(filepath.Join(f.dir, "b/data/f")))
	f.expect(writer, "a", "b")
	f.write("c", "/data/f", "stray")
	f.expectRefusal(writer, "empty on b", "files on c")
	f.check(os.Remove(filepath.Join(f.dir, "b/data")))
	f.expect(writer, "a", "c")
}

func TestReadersSpreadOverEmptyFoldersUntilOneHasFiles(t *testing.T) {
	f := newFleet(t)
	f.mkdir("abc", "/data")
	f.expect(reader, "abc", "abc")
	f.silent["a"] = true
	f.expect(reader, "ac", "bc")
	f.write("c", "/data/f", "real")
	f.expect(reader, "b", "c")
	f.silent["a"] = false
	f.restart()
	f.expect(reader, "a", "c")
}

func TestNoEmptyFolderWhileANodeCannotBeAsked(t *testing.T) {
	f := newFleet(t)
	f.write("a", "/data/f", "real")
	f.mkdir("b", "/data")
	f.engines.Named("a").Watcher.Lost(errors.New("cut off"))
	f.expectRefusal(writer, "may have on a")
}

func TestPerNodePathsNeedOnlyExist(t *testing.T) {
	f := newFleet(t)
	for _, name := range []string{"/scratch/job", "/etc/hostname", "/tmp", "/dev/shm", "/var/run/docker.sock"} {
		f.write("a", name, "a")
		f.write("b", name, "b")
		f.expect(binds.Use{Path: name, Access: binds.Write}, "abc", "aba")
	}
	if f.writes > 0 {
		t.Errorf("the store has %v", f.records)
	}
}

func TestDuringAnUpgradeAPathKeepsToOneNodeAndIsRecordedAfter(t *testing.T) {
	f := newFleet(t)
	f.fits, f.format, f.old = true, 1, map[string]bool{"a": true, "b": true}
	f.write("ab", "/data/f", "same")
	f.expect(reader, "bac", "bbb")
	if f.writes > 0 {
		t.Errorf("a store of format 1 was given %v", f.records)
	}
	f.format = 2
	f.expect(reader, "a", "b")
	f.restart()
	f.expect(reader, "a", "b")
}

func TestFirstUsersAgreeOnOneNode(t *testing.T) {
	f := newFleet(t)
	for _, node := range []string{"a", "b", "c"} {
		f.write(node, "/data/f", node)
	}
	got := make([]string, 30)
	var creates sync.WaitGroup
	for i := range got {
		creates.Go(func() { got[i], _ = f.place(writer, string(rune('a'+i%3))) })
	}
	creates.Wait()
	if nodes := slices.Compact(got); len(nodes) != 1 || nodes[0] == "" {
		t.Errorf("they went to %q", nodes)
	}
}

func TestReadersCanLeaveANodeWhileAgentsAreOld(t *testing.T) {
	for _, old := range []map[string]bool{{"a": true}, {"b": true}, {"a": true, "b": true}} {
		t.Run(fmt.Sprint(old), func(t *testing.T) {
			f := newFleet(t)
			f.old = old
			f.write("ab", "/data/f", "same")
			f.write("ab", "/other/f", "same")
			first, err := f.place(reader, "a")
			f.check(err)
			second := map[string]string{"a": "b", "b": "a"}[first]
			f.expect(reader, second, second) // as in a drain

			other := binds.Use{Path: "/other", Access: binds.Read}
			f.expect(other, first, first)
			f.silent[first] = true
			f.restart()
			f.expect(other, second+second, second+second)
		})
	}
}

func TestCopiesThatHaveAllChangedDoNotWaitForALostNode(t *testing.T) {
	f := newFleet(t)
	f.write("ab", "/data", "old")
	f.expect(reader, "a", "a")
	f.write("ab", "/data", "new")
	f.silent["a"] = true
	f.expect(reader, "bbc", "bbb")
}

const twentyNodes = "abcdefghijklmnopqrst"

func TestLargeClusterGivesNoEmptyFolderInPlaceOfFiles(t *testing.T) {
	f := newFleetOf(t, twentyNodes)
	f.silent["t"] = true
	f.expectRefusal(reader, "may have on t")
	f.expectRefusal(writer, "may have on t")
	delete(f.silent, "t")
	f.expect(writer, "b", "b")
	f.mkdir("b", "/data")
	f.restart()
	f.expect(writer, "a", "b")
	f.write("s", "/data/f", "real")
	f.expect(writer, "b", "s")
	f.questions = 0
	f.expect(writer, "cde", "sss")
	if f.questions != 3 {
		t.Errorf("%d questions for three uses of a folder with files, want one each", f.questions)
	}
}

func TestOldSurveyIsRenewedInTheBackground(t *testing.T) {
	f := newFleet(t)
	f.write("au", "/data", "same")
	f.expect(reader, "a", "a")
	f.engines.Add(enginetest.New(t, "u").Watch().Engine)
	f.expect(reader, "u", "a")
	await.Equal(t, "the node, once the new one has been asked", "u", func() string {
		node, _ := f.place(reader, "u")
		return node
	})
}
