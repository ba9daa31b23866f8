package binds_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

var (
	subReader = binds.Use{Path: "/data/sub", Access: binds.Read}
	subWriter = binds.Use{Path: "/data/sub", Access: binds.Write}
)

// add puts a container in the view.
func (f *fleet) add(use binds.Use, node string, status container.ContainerState) *view.Container {
	c := &view.Container{
		Engine: f.engines.Named(node), ID: rand.Text(), Name: "job", Binds: []string{use.Path},
		State:   engine.ContainerState{Status: status},
		Summary: fmt.Sprintf(`{"Mounts":[{"Source":%q,"RW":%t}]}`, use.Path, use.Access == binds.Write),
		Labels:  map[string]string{label.SwarmID: rand.Text()},
	}
	f.containers.Replace(nil, c)
	return c
}

// pin puts a running container in the view, with a constraint that names its node.
func (f *fleet) pin(use binds.Use, node string) {
	was := f.add(use, node, container.StateRunning)
	is := *was
	is.Labels = map[string]string{label.SwarmID: rand.Text(), label.Constraints: `["node==` + node + `"]`}
	f.containers.Replace(was, &is)
}

// ran places a container on a node, and leaves it stopped.
func (f *fleet) ran(use binds.Use, node string) *view.Container {
	f.t.Helper()
	f.expect(use, node, node)
	return f.add(use, node, container.StateExited)
}

func (f *fleet) expectStart(c *view.Container) {
	f.t.Helper()
	release, err := f.finder.AdmitStart(f.t.Context(), c)
	f.check(err)
	release()
}

func (f *fleet) expectNoStart(c *view.Container, want string) {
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

func TestFolderKeepsItsNodeWhileOtherNodesFoldersAreUsed(t *testing.T) {
	for _, use := range []binds.Use{reader, writer} {
		t.Run(fmt.Sprint(use), func(t *testing.T) {
			f := newFleet(t)
			f.write("a", "/data/f", "real")
			stopped := f.ran(use, "a")
			f.write("b", "/data/sub/f", "stray")
			f.expect(subWriter, "a", "b")
			f.add(subWriter, "b", container.StateRunning)
			f.write("c", "/data/conf", "own")
			f.expect(binds.Use{Path: "/data/conf", Access: binds.Read}, "a", "c")
			f.expectStart(stopped)
			f.expect(use, "bc", "aa")
			f.add(use, "a", container.StateRunning)
			f.add(subReader, "b", container.StateRunning)
			f.expect(subWriter, "a", "b")
		})
	}
}

func TestWriterPrefersTheCopyInItsFolder(t *testing.T) {
	f := newFleet(t)
	f.fits = true
	f.write("ab", "/data/sub/f", "seed")
	f.write("a", "/data/f", "more")
	f.expect(subReader, "b", "b")
	f.expect(reader, "a", "a")
	f.expect(subWriter, "b", "a")
}

func TestMonitorsOnEveryNodeHoldUpNoWriter(t *testing.T) {
	f := newFleet(t)
	f.write("abc", "/data/sub/f", "seed")
	f.expect(reader, "a", "a")
	for _, node := range []string{"a", "b", "c"} {
		f.pin(reader, node)
	}
	f.expectStart(f.ran(subWriter, "b"))
	f.expectStart(f.ran(binds.Use{Path: "/data/new", Access: binds.Write}, "c"))
}

func TestWriterJoinsAReaderThatNamesItsNode(t *testing.T) {
	f := newFleet(t)
	f.write("abc", "/data/f", "seed")
	f.expect(reader, "a", "a")
	f.pin(reader, "b")
	f.expect(writer, "c", "b")
}

func TestCopiesThatAgreeOutliveTheirNodeOnceTheWriterIsGone(t *testing.T) {
	for _, use := range []binds.Use{writer, subWriter} {
		t.Run(use.Path, func(t *testing.T) {
			f := newFleet(t)
			f.write("ab", "/data/sub/f", "seed")
			withoutA := func(want string) {
				t.Helper()
				f.expect(subReader, "a", "a")
				f.silent["a"] = true
				f.restart()
				f.expect(subReader, "b", want)
				f.silent["a"] = false
				f.restart()
			}
			stopped := f.ran(use, "a")
			withoutA("a")
			f.containers.Replace(stopped, nil)
			withoutA("b")

			// A writer that was being created meanwhile is noticed at its start.
			f.expectStart(f.add(use, "a", container.StateCreated))
			f.write("a", "/data/sub/f", "more")
			f.expect(subReader, "b", "a")
		})
	}
}

func TestVolumeThatBindsAPathCountsAsItsWriter(t *testing.T) {
	f := newFleetOf(t, "b")
	node := enginetest.New(t, "a")
	node.Post("/volumes/create", `{"Name":"bound","DriverOpts":{"type":"none","o":"bind","device":"/data"}}`)
	f.engines.Add(node.Watch().Engine)
	f.write("ab", "/data/f", "seed")
	f.expect(writer, "a", "a")
	f.expect(reader, "a", "a")
	f.write("a", "/data/f", "more")
	f.expect(reader, "b", "a")
}

func TestReaderOfAFolderThatLacksThePathHoldsUpNoWriter(t *testing.T) {
	f := newFleet(t)
	f.write("a", "/data/f", "real")
	f.write("b", "/data/sub/f", "own")
	f.expect(reader, "a", "a")
	f.add(reader, "a", container.StateRunning)
	f.add(subReader, "b", container.StateRunning)
	f.expect(subWriter, "c", "b")
}

func TestBurstOnAnEmptyFolderAsksOnlyItsNode(t *testing.T) {
	f := newFleetOf(t, twentyNodes)
	f.mkdir("b", "/data")
	f.expect(writer, "b", "b")
	f.add(writer, "b", container.StateRunning)
	await.Equal(t, "the questions for one more container", 1, func() int {
		f.questions = 0
		f.expect(writer, "a", "b")
		return f.questions
	})
	f.write("s", "/data/f", "real")
	await.Equal(t, "the node once another has files", "s", func() string {
		node, _ := f.place(writer, "b")
		return node
	})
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
	for _, pair := range [][2]*view.Container{{stoppedReader, stoppedWriter}, {stoppedWriter, stoppedReader}} {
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
	stopped := []*view.Container{f.ran(conf, "a"), f.ran(conf, "b"), f.ran(writer, "a")}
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
