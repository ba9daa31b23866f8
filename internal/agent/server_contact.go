package agent

import (
	"sync"
	"time"
)

// contactLife is longer than a manager waits between tries at a node.
const contactLife = time.Minute

// Standing is how the managers have lately treated an agent.
type Standing int

const (
	// Unreached is the standing of an agent that no manager gets through to.
	Unreached Standing = iota
	// Unadmitted is that of one which they ask about itself, and leave at that.
	Unadmitted
	// InUse is that of one whose engine they call.
	InUse
)

type contacts struct {
	mu               sync.Mutex
	open             int // connections to the engine
	introduced, used time.Time
}

func (c *contacts) introduce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.introduced = time.Now()
}

func (c *contacts) use() (done func()) {
	count := func(change int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.open, c.used = c.open+change, time.Now()
	}
	count(1)
	return func() { count(-1) }
}

// Standing returns the agent's present one.
func (s *Server) Standing() Standing {
	c := &s.contacts
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.open > 0 || time.Since(c.used) < contactLife:
		return InUse
	case time.Since(c.introduced) < contactLife:
		return Unadmitted
	}
	return Unreached
}

// WasUsed reports whether a manager has called the engine since the agent started.
func (s *Server) WasUsed() bool {
	s.contacts.mu.Lock()
	defer s.contacts.mu.Unlock()
	return !s.contacts.used.IsZero()
}
