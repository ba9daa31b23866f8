package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
)

// Tally counts what happened in a run, to show that the run tested something.
type Tally struct {
	Ops    map[Verb]map[Outcome]int
	Faults map[Kind]int
	// Full counts the creates that no node had room for.
	Full      int
	Elections int
	// Rescheduled counts the replacements that an engine started.
	Rescheduled, Fenced int
	// Moves counts the moves of stopped containers and of volumes that were committed, asked for or not.
	Moves int
}

var movedLine = regexp.MustCompile(`Moved (container|volume) .* from node`)

// Tally counts what has happened so far.
func (r *Run) Tally() (Tally, error) {
	h := r.record.snapshot()
	t := Tally{Ops: map[Verb]map[Outcome]int{}, Faults: map[Kind]int{}}
	for _, op := range h.Ops {
		if t.Ops[op.Verb] == nil {
			t.Ops[op.Verb] = map[Outcome]int{}
		}
		t.Ops[op.Verb][op.Outcome]++
		if strings.Contains(op.Error, "no resources available") {
			t.Full++
		}
	}
	for _, f := range h.Faults {
		t.Faults[f.Kind]++
	}
	started := map[string]bool{}
	for _, e := range h.Events {
		if e.Action == events.ActionStart && e.Replacement && !started[e.ID] {
			started[e.ID] = true
			if t.Rescheduled++; e.Fenced {
				t.Fenced++
			}
		}
	}
	logs, err := r.logs()
	for _, log := range logs {
		t.Elections += strings.Count(log, "Cluster leadership acquired") // not logged by a lone founder
		t.Moves += len(movedLine.FindAllString(log, -1))
	}
	return t, err
}

func (t Tally) String() string {
	var text strings.Builder
	for _, verb := range slices.Sorted(maps.Keys(t.Ops)) {
		n := t.Ops[verb]
		fmt.Fprintf(&text, "%-7s %5d acknowledged %5d refused %5d unknown\n", verb, n[Acknowledged], n[Refused], n[Unknown])
	}
	for _, kind := range slices.Sorted(maps.Keys(t.Faults)) {
		fmt.Fprintf(&text, "%-24s %3d\n", kind, t.Faults[kind])
	}
	fmt.Fprintf(&text, "%d elections, %d reschedulings (%d fenced), %d moves, %d creates found no room",
		t.Elections, t.Rescheduled, t.Fenced, t.Moves, t.Full)
	return text.String()
}

// logs returns the text of each log, by a name such as node-1-agent.log.
func (r *Run) logs() (map[string]string, error) {
	paths, err := r.cluster.lab.Logs()
	logs := map[string]string{}
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr)
		logs[filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path)] = string(text)
	}
	return logs, err
}

// CheckLogs finds the panics and races of managers and agents, which a restart would hide.
func (r *Run) CheckLogs() error {
	logs, err := r.logs()
	for name, log := range logs {
		for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "panic serving", "fatal error: "} {
			if _, report, found := strings.Cut(log, sign); found && !strings.HasSuffix(name, "-engine.log") {
				err = errors.Join(err, fmt.Errorf("%s: %s%.4000s", name, sign, report))
			}
		}
	}
	return err
}

// Keep copies the logs and the whole history to a new folder, which outlasts the run.
func (r *Run) Keep() (dir string, err error) {
	logs, err := r.logs()
	if err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp("", fmt.Sprintf("shoal-chaos-%d-", r.config.Seed)); err != nil {
		return "", err
	}
	logs["history.log"] = fmt.Sprintf("0s is %s\n%v\n", r.record.began.Format(time.RFC3339Nano), r.History())
	for name, log := range logs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(log), 0o600))
	}
	return dir, err
}

// History returns what has happened so far.
func (r *Run) History() History { return r.record.snapshot() }

// About returns what was asked of some containers and of their names, and what became of them.
func (h History) About(suspects ...Container) History {
	related := map[string]bool{}
	for _, c := range suspects {
		related[c.SwarmID], related[c.Name] = true, true
	}
	var about History
	for _, e := range h.Events {
		if related[e.SwarmID] || related[e.Name] {
			related[e.ID] = true
			about.Events = append(about.Events, e)
		}
	}
	delete(related, "")
	for _, op := range h.Ops {
		if related[op.SwarmID] || related[op.ID] || related[op.Name] || related[op.NewName] ||
			slices.ContainsFunc(op.Note.Volumes, func(name string) bool { return related[name] }) {
			about.Ops = append(about.Ops, op)
		}
	}
	return about
}

// String tells the history in order of time, a line for each entry.
func (h History) String() string {
	type line struct {
		at    time.Duration
		entry fmt.Stringer
	}
	var lines []line
	for _, op := range h.Ops {
		lines = append(lines, line{op.Began, op})
	}
	for _, f := range h.Faults {
		lines = append(lines, line{f.Began, f})
	}
	for _, e := range h.Events {
		lines = append(lines, line{e.At, e})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var text strings.Builder
	for _, l := range lines {
		fmt.Fprintln(&text, l.entry)
	}
	return text.String()
}
