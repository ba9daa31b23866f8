// Package discovery says who is in a cluster. Members that run an agent find
// each other by encrypted gossip ([Gossip]); engines that run none are named in
// a list or a file ([Parse]).
//
// Another program needs only the join URL that `shoal token` prints. With it,
// [List] asks once for the engines, and [NewGossip] joins the cluster to watch them.
//
// Membership is eventually consistent, and says only that a host is there:
// whether its engine works is for the caller to find out.
package discovery

import (
	"context"
	"slices"
)

// Entry is one engine of the cluster.
type Entry struct {
	// ID is derived from the node's key. Lists and files leave it empty.
	ID string
	// Addr is a host:port: that of the agent's TLS port under gossip, and
	// otherwise the engine's own.
	Addr string
	// Boot changes whenever the agent restarts. Lists and files leave it empty.
	Boot string
}

// Source reports the engines of a cluster.
type Source interface {
	// Watch calls update with the whole set, promptly at first and then after
	// each change, until ctx ends; then it returns nil. The calls come one at
	// a time, a burst of changes may share one, and update may keep the slice.
	Watch(ctx context.Context, update func([]Entry)) error
}

// onlyChanges passes on the first set, and each that differs from the one before.
func onlyChanges(update func([]Entry)) func([]Entry) {
	var last []Entry
	first := true
	return func(entries []Entry) {
		if first || !slices.Equal(entries, last) {
			first, last = false, slices.Clone(entries)
			update(entries)
		}
	}
}
