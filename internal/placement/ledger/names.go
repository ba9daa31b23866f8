package ledger

import (
	"cmp"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// NameInUse words a conflict exactly as an engine does, because clients match on the text.
func NameInUse(name, containerID string) error {
	return fault.Conflict("Conflict. The container name %q is already in use by container %q. "+
		"You have to remove (or rename) that container to be able to reuse that name.", "/"+name, containerID)
}

// inUse is called with l.mu held.
func (l *Ledger) inUse(name string) bool { return l.claims[name] != nil || l.directory.InUse(name) }

// checkName fails unless a request may have the name. A replacement takes it from an earlier try at
// the same replacement whose outcome is unknown. The caller holds l.mu.
func (l *Ledger) checkName(name string, original Original) error {
	if c := l.claims[name]; c != nil {
		if original.SwarmID == "" || !c.pending || c.owner != original.SwarmID {
			return NameInUse(name, c.owner)
		}
		l.withdraw(c)
	}
	return l.directory.CheckName(name, original)
}

// CheckName returns the conflict that a create of this name would get, if the name is known to be in use.
func (l *Ledger) CheckName(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.inUse(name) {
		return nil
	}
	return l.checkName(name, Original{})
}

// ClaimName claims a new name for an existing container.
func (l *Ledger) ClaimName(c Ref, name string) (*Claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, has, err := l.find(c)
	if err != nil {
		return nil, err
	}
	if err := l.checkName(name, Original{}); err != nil {
		return nil, err
	}
	return l.open(&Claim{account: a, name: name, owner: cmp.Or(has.Alias, c.ID)}), nil
}

// KeepName releases a failed create's claim, and returns a new one on its name alone. Other creates have
// been refused that name, so none may get it before the next try. It returns nil if the name is taken.
func (l *Ledger) KeepName(c *Claim) *Claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.pending {
		l.withdraw(c)
	}
	if l.inUse(c.name) {
		return nil
	}
	return l.open(&Claim{account: c.account, name: c.name, owner: c.owner})
}
