package ledger

// MarkPending says that the engine did not answer a claim's call, which may yet take effect.
// Release then leaves the claim alone. It lasts until its container appears, or until Resolve.
func (l *Ledger) MarkPending(c *Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.pending = true
}

// Overdue returns the pending claims whose node was fully healthy at this call and at the one before.
// Call it at intervals: an engine that has only just recovered may still be working on the call.
func (l *Ledger) Overdue() (overdue []*Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.claims {
		if !c.pending || c.account.node.Health < 100 {
			c.healthyRounds = 0
		} else if c.healthyRounds++; c.healthyRounds > 1 {
			overdue = append(overdue, c)
		}
	}
	return overdue
}

// Resolve ends a pending claim, once its engine's containers have been listed. A very slow create may not
// be in that list yet, so the next create of the name prefers the same engine, which would refuse it.
func (l *Ledger) Resolve(c *Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.ended {
		l.lastTried.Add(c.name, c.NodeID())
	}
	l.withdraw(c)
}
