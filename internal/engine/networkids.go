package engine

import (
	"slices"
	"strings"
	"sync/atomic"
)

// goneAliases is how many removed networks keep their alias. A network's last
// events may be read after the list that no longer has it.
const goneAliases = 64

// aliases holds an engine's moved networks, whose IDs there are not the ones
// that clients know. One goroutine at a time may update it.
type aliases struct {
	networks atomic.Pointer[[]*Resource] // the present, and then the gone, latest first
}

func (a *aliases) get() []*Resource {
	if networks := a.networks.Load(); networks != nil {
		return *networks
	}
	return nil
}

func (a *aliases) update(listed []*Resource) {
	moved := slices.DeleteFunc(slices.Clone(listed), func(n *Resource) bool {
		return n.ID == n.LocalID || !IsID(n.LocalID) // any other text could be part of the JSON that it is replaced in
	})
	gone := slices.DeleteFunc(slices.Clone(a.get()), func(n *Resource) bool { return slices.Contains(moved, n) })
	a.networks.Store(new(append(moved, gone[:min(len(gone), goneAliases)]...)))
}

// withPublicNetworkIDs replaces the IDs of moved networks wherever they occur in
// a document. Nothing else is spelled with the same 64 random digits.
func (e *Engine) withPublicNetworkIDs(document string) string {
	for _, network := range e.aliases.get() {
		document = strings.ReplaceAll(document, network.LocalID, network.ID)
	}
	return document
}
