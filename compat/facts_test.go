package compat

import (
	"errors"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
)

// A fixture's store has one set of facts in its snapshot, and another in the log after that.
const inSnapshot, inLog = "snapshot", "log"

// facts fill every field of every table. They are Go values, and not JSON that the store's
// types would read, so that a renamed key cannot go missing on both sides.
type facts struct {
	Node     store.Node
	Settings store.Settings
	Tag      store.Tag
	Home     store.Home
	Builder  string
	Task     store.Task
	Leftover store.Leftover
	Grant    store.Grant
	HostPath store.HostPath
}

func factsOf(name string, format int) facts {
	node, moment := name+"-node", time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)
	f := facts{
		Node: store.Node{ID: node, Name: name, Addr: "127.0.0.1:0"},
		Settings: store.Settings{
			NodeID: node, Availability: store.Drained, Labels: map[string]string{"zone": "eu"},
			Promoted: true, Version: 2,
		},
		Tag: store.Tag{
			Name: name + ":1", LeftOn: []string{node},
			Images: []store.TaggedImage{{Platform: "linux/amd64", Fingerprint: "f1", ID: "sha256:01", InRegistry: true}},
		},
		Home: store.Home{
			Kind: "volume", Name: name, Nodes: []string{node}, SharedBy: "nfs",
			Request: `{"Driver":"nfs"}`, ID: "v1", Created: moment,
			Move: &store.Move{ID: "m1", From: node, To: "other", Digest: "d1", Doubted: true},
		},
		Builder: node,
		Task: store.Task{
			SwarmID: name, Name: name, ContainerID: name + "-new", NodeID: node,
			Request: `{"Image":"busybox"}`, APIVersion: "1.51", Image: "f1",
			Needs: []string{"db"}, Paths: []string{"/etc/app"}, Anchor: "it has a volume",
			Fenced: true, Running: true, Starting: true,
		},
		Leftover: store.Leftover{ContainerID: name + "-old", NodeID: node, SwarmID: name, Name: name, Planned: true},
		Grant: store.Grant{
			Name: name, Serial: name, ReadOnly: true, Address: "127.0.0.1:0",
			Issued: moment, Expires: moment.Add(time.Hour),
		},
	}
	if format >= 2 {
		f.Task.Since, f.Task.Installation, f.Task.Unguarded = moment, "e1", true
		f.Tag.Restored, f.Tag.Images[0].Digest, f.Tag.Images[0].Copies = moment, "sha256:02", []string{"sha256:03"}
		f.Tag.Images[0].Manifest = "sha256:04"
		f.HostPath = store.HostPath{
			Path: "/srv/" + name, NodeID: node, Filled: true, Written: true, Uniform: true, ID: 1<<63 + 1, Digest: 2,
		}
	}
	return f
}

func fabricOf(name string) store.Fabric {
	return store.Fabric{
		ID: name, Mark: "mark", Borrowed: true, Leader: "a",
		Members: map[string]string{"a": "b"}, Managers: map[string]bool{"a": true},
	}
}

// writeFacts uses every kind of command.
func writeFacts(t *testing.T, s *store.Store, name string) {
	ctx, f := t.Context(), factsOf(name, store.NewestFormat)
	for _, node := range []store.Node{f.Node, {ID: name + "-removed"}, {ID: name + "-banned"}} {
		_, err := s.RegisterNode(ctx, node)
		must(t, err)
	}
	revoked := store.Grant{Serial: name + "-revoked"}
	dropped := store.TaskChange{Put: &store.Task{SwarmID: "dropped"}, PutLeftover: &store.Leftover{ContainerID: "dropped"}}
	kept := store.TaskChange{Put: &f.Task, PutLeftover: &f.Leftover, Drop: "dropped", DropLeftover: "dropped"}
	must(t, errors.Join(
		s.RemoveNode(ctx, name+"-removed"), s.BanNode(ctx, name+"-banned"), s.PutSettings(ctx, f.Settings),
		s.PutTag(ctx, f.Tag), s.PutHome(ctx, f.Home), s.PutBuilder(ctx, name, f.Builder),
		s.ChangeTasks(ctx, dropped), s.ChangeTasks(ctx, kept),
		s.PutGrant(ctx, f.Grant), s.PutGrant(ctx, revoked), s.RevokeGrant(ctx, revoked),
		s.PutBuilder(ctx, name+"-idle", f.Builder), s.ForgetBuilders(ctx, []string{name + "-idle"}),
		s.PutHostPath(ctx, f.HostPath),
		// These three replace what an earlier set has written.
		s.NameManager(ctx, s.ID(), name+"-manager"), s.PutFabric(ctx, fabricOf(name)), s.PutRotation(ctx, name),
	))
}

// checkFacts expects the given sets, written in that order.
func checkFacts(t *testing.T, s *store.Store, format int, names ...string) {
	t.Helper()
	for i, name := range names {
		want := factsOf(name, format)
		got := facts{
			Settings: s.Settings(want.Node.ID), Tag: s.Tag(want.Tag.Name),
			Home: s.Home("volume", name), Builder: s.Builder(name),
		}
		got.Node, _ = s.Node(want.Node.ID)
		got.Task, _ = s.Task(name)
		got.Grant, _ = s.Grant(name)
		got.HostPath, _ = s.HostPath("/srv/" + name)
		for _, leftover := range s.Leftovers() {
			if leftover.SwarmID == name {
				got.Leftover = leftover
			}
		}
		equal(t, "the facts from the "+name, got, want)
		equal(t, "the node's seniority", s.Seniority(want.Node.ID), 2+3*i) // after the agent, three nodes a set

		equal(t, "the forgotten builder", s.Builder(name+"-idle"), "")
		_, registered := s.Node(name + "-removed")
		_, granted := s.Grant(name + "-revoked")
		banned := s.Removed(name + "-banned")
		equal(t, "removed, revoked and banned", []bool{!registered, !granted, banned}, []bool{true, true, true})
	}
	last := names[len(names)-1]
	equal(t, "tasks and leftovers", len(s.Tasks())+len(s.Leftovers()), 2*len(names))
	only := store.Manager{ID: s.ID(), Name: last + "-manager", Voter: true, Primary: true}
	equal(t, "the managers", s.Managers(), []store.Manager{only})
	equal(t, "the fabric", s.Fabric(), fabricOf(last))
	equal(t, "the rotation", s.Rotation(), last)
}
