package volumes

import "sync"

// nameSet is a set of names that each have one holder. The zero value is empty. Unlike pace.Turns, it can tell
// whether a name is held without taking it.
type nameSet struct{ held sync.Map }

// take adds a name, unless the set has it already.
func (s *nameSet) take(name string) (release func(), ok bool) {
	if _, taken := s.held.LoadOrStore(name, struct{}{}); taken {
		return nil, false
	}
	return func() { s.held.Delete(name) }, true
}

func (s *nameSet) has(name string) bool {
	_, taken := s.held.Load(name)
	return taken
}
