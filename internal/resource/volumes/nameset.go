package volumes

import "sync"

// claims is a set of names that each have one holder. The zero value is empty.
type claims struct{ held sync.Map }

// claim takes a name, unless it is taken.
func (c *claims) claim(name string) (release func(), ok bool) {
	if _, taken := c.held.LoadOrStore(name, struct{}{}); taken {
		return nil, false
	}
	return func() { c.held.Delete(name) }, true
}

func (c *claims) has(name string) bool {
	_, taken := c.held.Load(name)
	return taken
}
