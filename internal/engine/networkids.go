package engine

import (
	"slices"
	"strings"
	"sync/atomic"
)

// maxRemovedAliases is how many removed networks keep their alias. A network's last events may be read after the
// list that no longer has it.
const maxRemovedAliases = 64

// An Alias pairs the ID that a moved network has on its engine with the ID that clients know it by.
type Alias struct{ Local, Public string }

// NetworkIDs holds the aliases of one engine's networks. The zero value has none. Replace is safe for concurrent
// use, but only one goroutine at a time may call Update.
type NetworkIDs struct {
	aliases atomic.Pointer[[]Alias] // those of existing networks, and then of removed ones, latest first
}

func (n *NetworkIDs) get() []Alias {
	if aliases := n.aliases.Load(); aliases != nil {
		return *aliases
	}
	return nil
}

// Update takes the IDs of all the networks that the engine has now, and keeps the slice.
func (n *NetworkIDs) Update(listed []Alias) {
	// A local ID that is malformed could match a part of the JSON in which it is to be replaced.
	moved := slices.DeleteFunc(listed, func(a Alias) bool { return a.Public == a.Local || !IsID(a.Local) })
	removed := slices.DeleteFunc(slices.Clone(n.get()), func(a Alias) bool { return slices.Contains(moved, a) })
	n.aliases.Store(new(append(moved, removed[:min(len(removed), maxRemovedAliases)]...)))
}

// Replace puts public IDs in place of local ones, wherever they occur in a document. Plain text replacement is safe,
// since nothing else has the same 64 random digits.
func (n *NetworkIDs) Replace(document string) string {
	for _, alias := range n.get() {
		document = strings.ReplaceAll(document, alias.Local, alias.Public)
	}
	return document
}
