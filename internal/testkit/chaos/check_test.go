package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

const gib = 1 << 30

// story makes up a run on two nodes of 4 GiB, with times in seconds.
type story struct {
	History
	State
}

var (
	web         = Container{Node: "a", ID: "web-1", SwarmID: "web", Name: "web", Memory: 3 * gib, Fenced: true}
	replacement = Container{
		Node: "b", ID: "web-2", SwarmID: "web", Name: "web", Memory: 3 * gib, Fenced: true, Replacement: true,
	}
	leftover = Container{
		Node: "a", ID: "web-1", SwarmID: "web", Name: "web-superseded-web-1", Memory: 3 * gib, Fenced: true,
	}
	db = Container{Node: "a", ID: "db-1", SwarmID: "db", Name: "db", Memory: 2 * gib}
)

// newStory begins with web acknowledged and started, and leaves what became of it open.
func newStory() *story {
	s := &story{State: State{Capacity: map[string]int64{"a": 4 * gib, "b": 4 * gib}}}
	s.Ops = []Op{{Verb: Create, Name: web.Name, ID: web.ID, Outcome: Acknowledged}}
	return s.at(1, web, events.ActionCreate, events.ActionStart)
}

func (s *story) at(second int, c Container, actions ...events.Action) *story {
	for _, action := range actions {
		s.Events = append(s.Events, Event{seconds(second), action, c})
	}
	return s
}

func (s *story) fault(kind Kind, host string, from, to int) *story {
	s.Faults = append(s.Faults, Fault{
		Kind: kind, Host: host, Began: seconds(from), Injected: seconds(from), Ended: seconds(to),
	})
	return s
}

func (s *story) removal(outcome Outcome) *story {
	s.Ops = append(s.Ops, Op{Verb: Remove, SwarmID: web.SwarmID, Outcome: outcome})
	return s
}

// waiting has db made in web's room at 3 s, a start of it with some outcome at 4 s, and a
// container as large as web made beside it.
func (s *story) waiting(outcome Outcome, rivalAt int) *story {
	s.Ops = append(s.Ops, Op{Began: seconds(4), Verb: Start, Name: db.Name, Outcome: outcome})
	rival := Container{Node: "a", ID: "rival-1", SwarmID: "rival", Name: "rival", Memory: web.Memory}
	return s.at(2, web, events.ActionDie).at(3, db, events.ActionCreate).at(rivalAt, rival, events.ActionCreate)
}

// moved starts web's replacement at 20 s.
func (s *story) moved(originalDies int) *story {
	s.at(20, replacement, events.ActionCreate, events.ActionStart).at(originalDies, web, events.ActionDie)
	slices.SortStableFunc(s.Events, func(a, b Event) int { return int(a.At - b.At) })
	return s.ends(running(replacement), Found{Container: leftover})
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func running(c Container) Found { return Found{Container: c, Running: true} }

// ends leaves containers on the engines, and two managers that are right about them.
func (s *story) ends(containers ...Found) *story {
	s.Containers = containers
	for _, c := range s.current() {
		if c.SwarmID == web.SwarmID {
			s.Listed = []Container{web}
		}
	}
	for _, role := range []string{"primary", "replica"} {
		view := View{Manager: role, Role: role, Primary: "10.0.0.1", Nodes: map[string]NodeView{}}
		for node := range s.Capacity {
			var count int
			var reserved int64
			for _, c := range group(containers, func(c Found) string { return c.Node })[node] {
				if count++; c.Running || c.Waiting {
					reserved += c.Memory
				}
			}
			view.Nodes[node] = NodeView{"Healthy", count, human.Bytes(reserved)}
		}
		s.Views = append(s.Views, view)
	}
	return s
}

// wrote has a note copied into web and its volume, and leaves these files in them.
func (s *story) wrote(outcome Outcome, inWeb Files, inVolume ...Files) *story {
	note := Note{File: "note", Digest: "whole", Volumes: []string{"data"}, Lasts: true}
	s.Ops = append(s.Ops, Op{Verb: Copy, SwarmID: web.SwarmID, Note: note, Outcome: outcome})
	for _, files := range inVolume {
		s.Volumes = append(s.Volumes, Volume{Name: "data", Files: files})
	}
	return s.ends(Found{Container: web, Running: true, Files: inWeb})
}

func (s *story) with(edit func(*story)) *story {
	edit(s)
	return s
}

func (s *story) replica(errs func(*View)) *story {
	errs(&s.Views[1])
	return s
}

func TestCheck(t *testing.T) {
	const create, start, die, destroy = events.ActionCreate, events.ActionStart, events.ActionDie, events.ActionDestroy
	well := func() *story { return newStory().ends(running(web)) }
	whole, partial := Files{"note": "whole"}, Files{"note": "partial"}
	exitedDB := db
	exitedDB.HasRun = true
	stories := map[Invariant]map[string]*story{
		"": {
			"nothing happens":                     well(),
			"it moves":                            newStory().moved(15),
			"it is removed":                       newStory().removal(Acknowledged).ends(),
			"it is removed, all but its leftover": newStory().removal(Acknowledged).ends(Found{Container: leftover}),
			"an unconfirmed removal took effect":  newStory().removal(Unknown).ends(),
			"an unconfirmed removal took none":    well().removal(Unknown),
			"an exit makes room":                  well().at(2, web, die).at(3, db, create),
			"a crash makes room":                  well().fault(KillEngine, "a", 2, 3).at(4, db, create),
			"a removal before any start makes room": well().at(2, web, die).at(3, db, create).
				at(4, db, destroy).at(5, db, create),
			"an exited one moves to a full node": well().at(2, exitedDB, create),
			"its files are there":                newStory().wrote(Acknowledged, whole, whole),
			"an unconfirmed cp was cut":          newStory().wrote(Unknown, partial, nil),
			"a restart overbooks":                well().at(2, web, die).at(3, db, create).at(4, web, start),
			"a crash ends the original":          newStory().fault(KillEngine, "a", 5, 50).moved(99),
			"copies overlap with no agent":       newStory().fault(KillAgent, "a", 5, 30).fault(CutNode, "a", 6, 25).moved(41),
			"copies overlap through two faults": newStory().fault(PauseAgent, "a", 5, 25).
				fault(CutNode, "a", 6, 26).fault(PauseEngine, "a", 24, 30).moved(31),
		},
		ExactlyOnce: {
			"it vanishes":                         newStory().ends(),
			"it vanishes after a refused removal": newStory().removal(Refused).ends(),
			"only its leftover remains":           newStory().ends(Found{Container: leftover}),
			"its leftover runs":                   newStory().ends(running(replacement), running(leftover)),
			"a stopped copy has another name": newStory().
				ends(running(web), Found{Container: Container{Node: "b", SwarmID: "web", Name: "old"}}),
		},
		KeepsID: {
			"it is listed under its copy's ID": newStory().moved(15).with(func(s *story) { s.Listed[0].ID = replacement.ID }),
			"it is not listed":                 well().with(func(s *story) { s.Listed = nil }),
		},
		OneVolume: {"a copy is left": newStory().wrote(Acknowledged, whole, whole, whole)},
		KeepsFiles: {
			"its file is missing":            newStory().wrote(Acknowledged, nil, whole),
			"its volume's file is cut short": newStory().wrote(Acknowledged, whole, partial),
			"its volume is gone":             newStory().wrote(Acknowledged, whole),
		},
		ClearedUp: {"a record is left": well().with(func(s *story) { s.Moves = make([]report.Moving, 1) })},
		StaysRemoved: {
			"it is still there":  well().removal(Acknowledged),
			"it is brought back": newStory().removal(Acknowledged).ends(running(replacement)),
		},
		UniqueNames: {
			"a stranger has its name": newStory().
				ends(running(web), Found{Container: Container{Node: "b", SwarmID: "other", Name: "web"}}),
		},
		NoOverbooking: {
			"before a start fails":           well().waiting(Unknown, 3),
			"after a failed start":           well().waiting(Unknown, 5),
			"after a refused start":          well().waiting(Refused, 5),
			"after a start that came late":   well().waiting(Unknown, 5).at(6, db, start),
			"beside one that runs":           well().at(2, db, create),
			"though room is made afterwards": well().at(2, db, create).at(3, web, die),
			"after another node's crash":     well().fault(KillEngine, "b", 2, 3).at(4, db, create),
		},
		NoOverlap: {
			"in a cut":                         newStory().fault(CutNode, "a", 5, 30).moved(21),
			"with no agent on the new node":    newStory().fault(KillAgent, "b", 5, 30).moved(21),
			"beyond a new agent's lease":       newStory().fault(KillAgent, "a", 5, 30).fault(CutNode, "a", 6, 25).moved(44),
			"before its agent is paused":       newStory().fault(CutNode, "a", 6, 25).fault(PauseAgent, "a", 21, 30).moved(30),
			"cut off after its agent has gone": newStory().fault(KillAgent, "a", 2, 30).fault(CutNode, "a", 10, 25).moved(41),
			"while its host answers":           newStory().fault(KillAgent, "a", 5, 30).moved(41),
		},
		Released: {
			"a manager holds on to memory":  well().replica(func(v *View) { v.Nodes["b"] = NodeView{"Healthy", 0, "1 GiB"} }),
			"a manager has let go too soon": well().replica(func(v *View) { v.Nodes["a"] = NodeView{"Healthy", 1, "0 B"} }),
		},
		Agreement: {
			"two primaries":                  well().replica(func(v *View) { v.Role = "primary" }),
			"one has no vote":                well().replica(func(v *View) { v.Role = "joining" }),
			"another primary":                well().replica(func(v *View) { v.Primary = "10.0.0.2" }),
			"a container that no engine has": well().replica(func(v *View) { v.Nodes["b"] = NodeView{"Healthy", 1, "0 B"} }),
			"a node that does not exist":     well().replica(func(v *View) { v.Nodes["c"] = NodeView{"Healthy", 0, "0 B"} }),
			"an unhealthy node":              well().replica(func(v *View) { v.Nodes["b"] = NodeView{"Unhealthy", 0, "0 B"} }),
		},
	}
	for broken, cases := range stories {
		for name, s := range cases {
			t.Run(name, func(t *testing.T) {
				violations := Check(s.History, s.State)
				if broken == "" && len(violations) > 0 {
					t.Errorf("got %v, want no violation", violations)
				} else if broken != "" && (len(violations) != 1 || violations[0].Invariant != broken) {
					t.Errorf("got %v, want one of %q", violations, broken)
				}
			})
		}
	}
}

func TestAboutFollowsAContainerThroughAMove(t *testing.T) {
	told := newStory().at(2, db, events.ActionCreate).moved(15).removal(Unknown).About(leftover).String()
	for _, want := range []string{"create web web-1", "start b/web", "rm via"} {
		if !strings.Contains(told, want) {
			t.Errorf("%q is missing from:\n%s", want, told)
		}
	}
	if strings.Contains(told, db.ID) {
		t.Errorf("a bystander is in:\n%s", told)
	}
}

func TestOnlyACertainRefusalCountsAsOne(t *testing.T) {
	for err, want := range map[error]Outcome{
		nil: Acknowledged,
		fmt.Errorf("name in use: %w", errdefs.ErrConflict):                            Refused,
		errors.New("no resources available to schedule container"):                    Refused,
		fmt.Errorf("may or may not have done this: %w", errdefs.ErrUnavailable):       Unknown,
		errors.New("error during connect: read unix @->shoal.sock: connection reset"): Unknown,
	} {
		if got := outcomeOf(err); got != want {
			t.Errorf("%v: got %s, want %s", err, got, want)
		}
	}
}
