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
	Leftover store.Replaced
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
			Move: &store.Move{ID: "m1", From: node, To: "other", Digest: "d1", Unconfirmed: true},
		},
		Builder: node,
		Task: store.Task{
			SwarmID: name, Name: name, ContainerID: name + "-new", NodeID: node,
			Request: `{"Image":"busybox"}`, APIVersion: "1.51", Image: "f1",
			Needs: []string{"db"}, Paths: []string{"/etc/app"}, PinReason: "it has a volume",
			Fenced: true, Running: true, Starting: true,
		},
		Leftover: store.Replaced{ContainerID: name + "-old", NodeID: node, SwarmID: name, Name: name, Planned: true},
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
		_, err := s.Nodes.Register(ctx, node)
		must(t, err)
	}
	revoked := store.Grant{Serial: name + "-revoked"}
	dropped := store.TaskChange{Put: &store.Task{SwarmID: "dropped"}, PutReplaced: &store.Replaced{ContainerID: "dropped"}}
	kept := store.TaskChange{Put: &f.Task, PutReplaced: &f.Leftover, Drop: "dropped", DropReplaced: "dropped"}
	must(t, errors.Join(
		s.Nodes.Remove(ctx, name+"-removed"), s.Nodes.Ban(ctx, name+"-banned"), s.Nodes.PutSettings(ctx, f.Settings),
		s.Tags.Put(ctx, f.Tag), s.Homes.Put(ctx, f.Home), s.Builders.Put(ctx, name, f.Builder),
		s.Tasks.Change(ctx, dropped), s.Tasks.Change(ctx, kept),
		s.Access.PutGrant(ctx, f.Grant), s.Access.PutGrant(ctx, revoked), s.Access.RevokeGrant(ctx, revoked),
		s.Builders.Put(ctx, name+"-idle", f.Builder), s.Builders.Forget(ctx, []string{name + "-idle"}),
		s.HostPaths.Put(ctx, f.HostPath),
		// These three replace what an earlier set has written.
		s.Managers.PutName(ctx, s.Raft.ID(), name+"-manager"),
		s.Fabric.Put(ctx, fabricOf(name)), s.Access.PutRotation(ctx, name),
	))
}

// checkFacts expects the given sets, written in that order.
func checkFacts(t *testing.T, s *store.Store, format int, names ...string) {
	t.Helper()
	for i, name := range names {
		want := factsOf(name, format)
		got := facts{
			Settings: s.Nodes.Settings(want.Node.ID), Tag: s.Tags.Get(want.Tag.Name),
			Home: s.Homes.Get("volume", name), Builder: s.Builders.Get(name),
		}
		got.Node, _ = s.Nodes.Get(want.Node.ID)
		got.Task, _ = s.Tasks.Get(name)
		got.Grant, _ = s.Access.Grant(name)
		got.HostPath, _ = s.HostPaths.Get("/srv/" + name)
		for _, leftover := range s.Tasks.Replaced() {
			if leftover.SwarmID == name {
				got.Leftover = leftover
			}
		}
		equal(t, "the facts from the "+name, got, want)
		equal(t, "the node's seniority", s.Nodes.Seniority(want.Node.ID), 2+3*i) // after the agent, three nodes a set

		equal(t, "the forgotten builder", s.Builders.Get(name+"-idle"), "")
		_, registered := s.Nodes.Get(name + "-removed")
		_, granted := s.Access.Grant(name + "-revoked")
		banned := s.Nodes.Removed(name + "-banned")
		equal(t, "removed, revoked and banned", []bool{!registered, !granted, banned}, []bool{true, true, true})
	}
	last := names[len(names)-1]
	equal(t, "tasks and leftovers", len(s.Tasks.All())+len(s.Tasks.Replaced()), 2*len(names))
	only := store.Manager{ID: s.Raft.ID(), Name: last + "-manager", Voter: true, Primary: true}
	equal(t, "the managers", s.Managers.All(), []store.Manager{only})
	equal(t, "the fabric", s.Fabric.Get(), fabricOf(last))
	equal(t, "the rotation", s.Access.Rotation(), last)
}
