package reschedule

import (
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// at returns a moment so many seconds into a test's story.
func at(seconds int) time.Time { return time.Unix(1_000_000+int64(seconds), 0) }

// reasons is a fixed answer for each of the blockers.
type reasons struct{ loss, start, dependency, dependent, unconfirmed, unread string }

func (r reasons) lossBlocker(store.Task) string           { return r.loss }
func (r reasons) startBlocker(store.Task) string          { return r.start }
func (r reasons) dependencyBlocker(store.Task) string     { return r.dependency }
func (r reasons) dependentBlocker(*view.Container) string { return r.dependent }
func (r reasons) unconfirmedBlocker(store.Task) string    { return r.unconfirmed }
func (r reasons) unreadBlocker() string                   { return r.unread }

// An edit makes one thing differ from the facts of a task that runs as it should.
type edit func(*facts)

func factsWith(edits ...edit) facts {
	f := facts{
		task: store.Task{
			SwarmID: "s1", Name: "web", ContainerID: "c1", NodeID: "n1", Running: true, Since: at(10), Installation: "i1",
		},
		container: &view.Container{
			ID: "c1", Name: "web", Created: at(0),
			State: engine.ContainerState{Status: container.StateRunning, StartedAt: at(10)},
		},
		run: LastRun{Started: at(10)}, keepsHistory: true, blockers: reasons{},
		engine: &view.Engine{}, nodeName: "node1", installation: "i1",
	}
	for _, edit := range edits {
		edit(&f)
	}
	return f
}

func blockedBy(r reasons) edit { return func(f *facts) { f.blockers = r } }

func pinned(f *facts)      { f.task.PinReason = "it has data" }
func unconfirmed(f *facts) { f.task.Unconfirmed = true }
func starting(f *facts)    { f.task.Starting = true }
func stopped(f *facts)     { f.task.Running = false }
func noHistory(f *facts)   { f.keepsHistory, f.task.Since, f.task.Installation = false, time.Time{}, "" }
func finished(f *facts)    { f.run.Ended, f.run.Final = at(20), true }
func exited(f *facts)      { f.container.State.Status = container.StateExited }
func restarted(f *facts)   { f.container.State.StartedAt, f.run.Started = at(15), at(15) }
func renamed(f *facts)     { f.container.Name, f.outdated = "other", true }
func superseded(f *facts)  { f.container.Name = view.SupersededName("web", "c1") }
func gone(f *facts)        { f.container = nil }
func drained(f *facts)     { f.drained = true }
func incomplete(f *facts)  { f.incomplete = true }
func newEngine(f *facts)   { f.installation = "i2" }
func nodeDown(f *facts)    { f.engine, f.container, f.nodeName, f.installation = nil, nil, "", "" }
func nodeRemoved(f *facts) { f.nodeRemoved = true }
func elsewhere(f *facts)   { f.elsewhere = &view.Container{ID: "c1"} }

func neverStarted(f *facts) {
	f.container.State, f.run = engine.ContainerState{Status: container.StateCreated}, LastRun{}
}

// duplicated adds a duplicate that was made for a move of the task, and has been started.
func duplicated(f *facts) {
	c := &view.Container{ID: "c2", Name: "web", Created: at(30), Labels: map[string]string{label.Replaces: "c1"}}
	c.State.StartedAt = at(31)
	f.duplicates = []duplicate{{c, true}}
}

func onForbiddenNode(f *facts) { f.duplicates[0].allowed = false }
func halfMade(f *facts)        { f.duplicates[0].State.StartedAt = time.Time{} }
func madeEarlier(f *facts)     { f.duplicates[0].Created = at(-1) }

type decisionCase struct {
	name  string
	edits []edit
	want  decision
}

func given(edits ...edit) []edit { return edits }

func exclusively(a action) decision { return decision{action: a, exclusive: true} }
func onceGone(a action) decision    { return decision{action: a, exclusive: true, ifGone: true} }
func waitFor(text string) decision  { return decision{blocked: text} }

// checkDecisions compares all but the decision's container, and looks for the wanted reason within the actual one.
func checkDecisions(t *testing.T, cases []decisionCase) {
	t.Helper()
	for _, tc := range cases {
		got := factsWith(tc.edits...).decide()
		if got.container = nil; tc.want.blocked != "" && strings.Contains(got.blocked, tc.want.blocked) {
			got.blocked = tc.want.blocked
		}
		if got != tc.want {
			t.Errorf("%s:\n got %+v\nwant %+v", tc.name, got, tc.want)
		}
	}
}

func TestDecideWhileTheNodeHasTheContainer(t *testing.T) {
	checkDecisions(t, []decisionCase{
		{"it runs", nil, decision{}},
		{"it is stopped, as recorded", given(stopped, exited, finished), decision{}},
		{"it has finished", given(exited, finished), exclusively(recordEnd)},
		{"it has exited for no known reason", given(exited), exclusively(explainExit)},
		{"a start is due", given(starting, neverStarted), exclusively(start)},
		{"a start is due after an eviction", given(starting, exited, finished), exclusively(start)},
		{"its predecessor may run", given(starting, neverStarted, blockedBy(reasons{start: "x"})), waitFor("x")},
		{"it has some of its files", given(starting, neverStarted, incomplete), exclusively(undoMove)},
		{"a backup asks for a start", given(starting, neverStarted, unconfirmed), exclusively(cancelStart)},
		{"its start was not recorded", given(starting, restarted), exclusively(recordStart)},
		{"the same, and it has finished", given(starting, restarted, exited, finished), exclusively(recordEnd)},
		{"an old store cannot tell that", given(starting, restarted, noHistory), exclusively(start)},
		{"the record is from a backup", given(unconfirmed), exclusively(confirmRecord)},
		{"a new engine has it", given(newEngine), decision{action: confirmRecord}},
		{"an old store has no installation", given(noHistory), decision{}},
		{"it was renamed on its engine", given(renamed), decision{action: updateRecord}},
		{"it was started on its engine", given(stopped, renamed), exclusively(updateRecord)},
		{"its node is drained", given(drained), exclusively(drain)},
		{"the record is mended before a drain", given(drained, renamed), decision{action: updateRecord}},
		{"it is pinned to a drained node", given(drained, pinned), waitFor("it has data")},
		{"another cannot follow it", given(drained, blockedBy(reasons{dependent: "x", dependency: "y"})), waitFor("x")},
		{"another must move first", given(drained, blockedBy(reasons{dependency: "y"})), waitFor("y")},
	})
}

func TestDecideWhenTheContainerIsGone(t *testing.T) {
	unread := blockedBy(reasons{unread: "x"})
	removed := decision{action: dropIfRemoved, ifGone: true}
	checkDecisions(t, []decisionCase{
		{"it was removed on its engine", given(gone, unread), removed},
		{"it was pruned before its first start", given(gone, starting), onceGone(recreate)},
		{"a backup says that it was starting", given(gone, starting, unconfirmed), removed},
		{"it may have moved since a backup", given(gone, unconfirmed, unread), waitFor("x")},
		{"it is superseded", given(superseded), decision{action: drop}},
		{"its replacement may be on an unread node", given(superseded, unread), waitFor("x")},
		{"its engine was replaced", given(gone, newEngine), onceGone(failOver)},
		{"the same, and it is pinned", given(gone, newEngine, pinned), waitFor("node node1 was replaced, and it has data")},
		{"the same, and another goes first", given(gone, newEngine, blockedBy(reasons{dependency: "y"})), waitFor("y")},
		{"an old store cannot tell a new engine", given(gone, newEngine, noHistory), removed},
	})
}

func TestDecideWhileTheNodeIsDown(t *testing.T) {
	notLost := blockedBy(reasons{loss: "x"})
	checkDecisions(t, []decisionCase{
		{"the node is lost", given(nodeDown), exclusively(failOver)},
		{"the node is not lost yet", given(nodeDown, notLost), waitFor("x")},
		{"it had finished", given(nodeDown, finished, notLost), exclusively(recordEnd)},
		{"it is pinned", given(nodeDown, pinned), waitFor("it has data")},
		{"it is pinned to a removed node", given(nodeDown, pinned, nodeRemoved), decision{action: drop}},
		{"the node is back under a new key", given(nodeDown, elsewhere), decision{action: updateRecord}},
		{"another node reports it too early", given(nodeDown, elsewhere, notLost), waitFor("x")},
		{"another node reports a pinned one", given(nodeDown, elsewhere, pinned), waitFor("it has data")},
		{"its record may be old", given(nodeDown, blockedBy(reasons{unconfirmed: "x", dependency: "y"})), waitFor("x")},
		{"another must move first", given(nodeDown, blockedBy(reasons{dependency: "y"})), waitFor("y")},
	})
}

func TestDecideAboutADuplicate(t *testing.T) {
	discard, promote := exclusively(discardDuplicate), exclusively(promoteDuplicate)
	checkDecisions(t, []decisionCase{
		{"the original is well", given(duplicated), discard},
		{"it took over since a backup", given(duplicated, unconfirmed), promote},
		{"it was never started", given(duplicated, unconfirmed, halfMade), discard},
		{"it is older than the original", given(duplicated, unconfirmed, madeEarlier), discard},
		{"the original is pinned", given(duplicated, unconfirmed, pinned), discard},
		{"it is on a forbidden node", given(duplicated, unconfirmed, onForbiddenNode), discard},
		{"the original has another name", given(duplicated, renamed), decision{action: updateRecord}},
		{"the original is superseded", given(duplicated, superseded), promote},
		{"the original is gone", given(duplicated, gone), onceGone(promoteDuplicate)},
		{
			"gone, and it is on a forbidden node", given(duplicated, gone, onForbiddenNode),
			decision{action: dropIfRemoved, ifGone: true},
		},
		{"the same, before a first start", given(duplicated, gone, onForbiddenNode, starting), discard},

		{"the original is lost", given(duplicated, nodeDown), exclusively(failOverToDuplicate)},
		{"the original is not lost yet", given(duplicated, nodeDown, blockedBy(reasons{loss: "x"})), waitFor("x")},
		{"lost, but pinned", given(duplicated, nodeDown, pinned), discard},
		{"lost, and it may be half made", given(duplicated, nodeDown, halfMade), discard},
		{"the same, after a backup", given(duplicated, nodeDown, halfMade, unconfirmed), exclusively(failOverToDuplicate)},
		{"lost, and it is on a forbidden node", given(duplicated, nodeDown, onForbiddenNode), discard},
		{
			"the node's labels may be newer than a backup",
			given(duplicated, nodeDown, onForbiddenNode, unconfirmed, blockedBy(reasons{unconfirmed: "x"})), waitFor("x"),
		},
	})
}

func TestDecisionNamesItsContainer(t *testing.T) {
	own, moved, copied := factsWith(renamed), factsWith(nodeDown, elsewhere), factsWith(duplicated)
	if own.decide().container != own.container {
		t.Error("an update is not taken from the task's container")
	}
	if moved.decide().container != moved.elsewhere {
		t.Error("an update is not taken from the node that has the container now")
	}
	if copied.decide().container != copied.duplicates[0].Container {
		t.Error("something other than the duplicate is discarded")
	}
}
