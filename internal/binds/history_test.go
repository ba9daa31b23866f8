package binds_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/binds"
	"github.com/shoal-cluster/shoal/internal/engine"
)

var (
	subReader = binds.Use{Path: "/data/sub", Access: binds.Read}
	subWriter = binds.Use{Path: "/data/sub", Access: binds.Write}
)

// add puts a container in the view.
func (f *fleet) add(use binds.Use, node string, status container.ContainerState) *engine.Container {
	c := &engine.Container{
		Engine: f.engines.Named(node), ID: rand.Text(), Name: "job", Binds: []string{use.Path}, State: engine.ContainerState{Status: status},
		Summary: fmt.Sprintf(`{"Mounts":[{"Source":%q,"RW":%t}]}`, use.Path, use.Access == binds.Write),
	}
	f.containers.Replace(nil, c)
	return c
}

// ran places a container on a node, and leaves it stopped.
func (f *fleet) ran(use binds.Use, node string) *engine.Container {
	f.t.Helper()
	f.expect(use, node, node)
	return f.add(use, node, container.StateExited)
}

func (f *fleet) expectStart(c *engine.Container) {
	f.t.Helper()
	release, err := f.finder.AdmitStart(f.t.Context(), c)
	f.check(err)
	release()
}

func (f *fleet) expectNoStart(c *engine.Container, want string) {
	f.t.Helper()
	if _, err := f.finder.AdmitStart(f.t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestFolderFollowsTheWritersOfAPathBelowIt(t *testing.T) {
	for _, format := range []int{1, 2} {
		for _, readBefore := range []bool{false, true} {
			t.Run(fmt.Sprint(format, readBefore), func(t *testing.T) {
				f := newFleet(t)
				f.format = format
				f.write("abc", "/data/sub/f", "seed")
				if readBefore {
					f.expect(reader, "abc", "abc")
				}
				f.expect(subWriter, "b", "b")
				f.write("b", "/data/sub/f", "more")
				f.expect(reader, "ac", "bb")
				f.expect(writer, "ac", "bb")
				f.write("c", "/data/sub/f", "more")
				f.restart()
				if format == 2 {
					f.expect(reader, "ac", "bc")
				}
			})
		}
	}
}

func TestPathFollowsTheWritersOfAFolderAboveIt(t *testing.T) {
	f := newFleet(t)
	f.write("abc", "/data/sub/f", "seed")
	f.expect(subReader, "abc", "abc")
	f.expect(writer, "b", "b")
	f.write("b", "/data/sub/f", "more")
	f.expect(subReader, "ac", "bb")
	f.expect(subWriter, "ac", "bb")
}

func TestFolderThatWasWrittenInPartsIsRefused(t *testing.T) {
	f := newFleet(t)
	other := binds.Use{Path: "/data/other", Access: binds.Write}
	f.expect(subWriter, "a", "a")
	f.write("a", "/data/sub/f", "1")
	f.expect(other, "b", "b")
	f.write("b", "/data/other/f", "2")
	f.expectRefusal(reader, "on a, b")
	f.expect(subWriter, "c", "a")
	f.expect(other, "c", "b")

	f.check(os.RemoveAll(filepath.Join(f.dir, "a/data/sub")))
	f.expect(reader, "a", "b")
}

func TestNewPathPrefersTheNodeOfItsFolder(t *testing.T) {
	f := newFleet(t)
	f.fits = true
	for _, node := range []string{"a", "b", "c"} {
		f.write(node, "/data/f", node)
	}
	f.expect(reader, "b", "b")
	f.expect(subWriter, "a", "b")
}

func TestFolderDoesNotFollowAWriterToOtherFiles(t *testing.T) {
	f := newFleet(t)
	f.write("a", "/data/f", "real")
	f.expect(reader, "a", "a")
	f.write("b", "/data/sub/f", "stray")
	f.expect(subWriter, "a", "b")
	f.expectRefusal(reader, "on a, b")
}

func TestRunningContainersOfOverlappingPathsStayTogether(t *testing.T) {
	f := newFleet(t)
	f.write("abc", "/data/sub/f", "seed")
	f.expect(reader, "ab", "ab")
	first := f.add(reader, "a", container.StateRunning)
	second := f.add(reader, "b", container.StateRunning)
	f.expectRefusal(subWriter, "on a, b")
	f.containers.Replace(first, nil)
	f.expect(subWriter, "c", "b")
	f.containers.Replace(second, nil)

	f.add(subWriter, "b", container.StateRunning)
	f.expect(reader, "ac", "bb")
}

func TestFolderJoinsAWriterThatHasYetToMakeItsPath(t *testing.T) {
	f := newFleet(t)
	f.expect(subWriter, "b", "b")
	f.add(subWriter, "b", container.StateCreated)
	f.expect(reader, "a", "b")
}

func TestStartOnAnOutdatedCopyIsRefused(t *testing.T) {
	for _, later := range []binds.Use{writer, subWriter} {
		t.Run(later.Path, func(t *testing.T) {
			f := newFleet(t)
			f.write("abc", "/data/sub/f", "seed")
			oldReader, oldWriter := f.ran(reader, "a"), f.ran(writer, "c")
			newWriter := f.ran(later, "b")
			f.expectStart(oldReader)
			f.write("b", "/data/sub/f", "more")
			f.expectNoStart(oldReader, "is on a, and would not share the files of path /data, which is on b")
			f.expectNoStart(oldWriter, "which is on b")
			f.expectStart(newWriter)

			f.write("c", "/data/sub/f", "more")
			f.expectStart(oldWriter)
			f.write("c", "/data/sub/f", "most")
			f.expect(reader, "b", "c")
			f.expectNoStart(newWriter, "which is on c")
		})
	}
}

func TestStartsOnDifferentCopiesExcludeEachOther(t *testing.T) {
	f := newFleet(t)
	f.write("ab", "/data/f", "seed")
	stoppedReader, stoppedWriter := f.ran(reader, "a"), f.ran(writer, "b")
	for _, pair := range [][2]*engine.Container{{stoppedReader, stoppedWriter}, {stoppedWriter, stoppedReader}} {
		release, err := f.finder.AdmitStart(t.Context(), pair[0])
		f.check(err)
		f.expectNoStart(pair[1], "which is on "+pair[0].Engine.Name())
		release()
	}
}

func TestEverydayStartsAskNobody(t *testing.T) {
	f := newFleet(t)
	f.write("ab", "/conf", "old")
	f.write("a", "/data/f", "real")
	conf := binds.Use{Path: "/conf", Access: binds.Read}
	stopped := []*engine.Container{f.ran(conf, "a"), f.ran(conf, "b"), f.ran(writer, "a")}
	f.write("b", "/conf", "new")
	f.questions, f.writes = 0, 0
	for _, c := range stopped {
		f.expectStart(c)
	}
	if f.questions+f.writes > 0 {
		t.Errorf("%d questions and %d writes", f.questions, f.writes)
	}
}

func TestReadersOfOtherFilesDoNotHoldUpAStart(t *testing.T) {
	f := newFleet(t)
	f.write("a", "/data/f", "real")
	service := f.ran(writer, "a")
	f.write("b", "/data/f", "own")
	f.mkdir("c", "/data")
	f.add(reader, "b", container.StateRunning)
	f.add(reader, "c", container.StateRunning)
	f.expectStart(service)
}

func TestStartsGoOnWhileAgentsAreOld(t *testing.T) {
	f := newFleet(t)
	f.old["b"] = true
	f.write("ab", "/data/f", "same")
	f.ran(writer, "a")
	f.expectStart(f.add(writer, "b", container.StateExited))
}
