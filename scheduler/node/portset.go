package node

import (
	"cmp"
	"net/netip"
	"slices"
)

// A portSet holds the ports of some containers, in canonical form.
type portSet struct {
	fixed  portList
	ranges portList // each will take one port, but which is not yet known
}

// newPortSet returns the ports of one container.
func newPortSet(ports []Port) portSet {
	var s portSet
	for _, p := range ports {
		switch {
		case p.Last == 0: // left to the engine
		case p.isFixed():
			s.fixed = append(s.fixed, p.canonical())
		case !isIPv6Twin(p, ports):
			s.ranges = append(s.ranges, p.canonical())
		}
	}
	slices.SortFunc(s.fixed, comparePorts)
	slices.SortFunc(s.ranges, comparePorts)
	return s
}

// isIPv6Twin reports whether p only repeats on :: a port that is bound on 0.0.0.0.
// The engine gives the two the same port.
func isIPv6Twin(p Port, ports []Port) bool {
	twin := p
	twin.IP = netip.IPv4Unspecified()
	return p.IP == netip.IPv6Unspecified() && slices.Contains(ports, twin)
}

func (s *portSet) add(ports []Port) {
	added := newPortSet(ports)
	s.fixed = s.fixed.with(added.fixed)
	s.ranges = s.ranges.with(added.ranges)
}

func (s *portSet) remove(ports []Port) {
	removed := newPortSet(ports)
	s.fixed = s.fixed.without(removed.fixed)
	s.ranges = s.ranges.without(removed.ranges)
}

// A portList is sorted by comparePorts, repeats allowed. It changes a list at
// a time because one container may publish thousands of ports.
type portList []Port

func comparePorts(a, b Port) int {
	return cmp.Or(
		cmp.Compare(a.First, b.First),
		cmp.Compare(a.Last, b.Last),
		cmp.Compare(a.Protocol, b.Protocol),
		a.IP.Compare(b.IP),
	)
}

func (l portList) with(more portList) portList {
	if len(more) > 0 {
		l = append(l, more...)
		slices.SortFunc(l, comparePorts)
	}
	return l
}

func (l portList) without(gone portList) portList {
	if len(gone) == 0 {
		return l
	}
	kept := l[:0]
	for _, p := range l {
		if len(gone) > 0 && p == gone[0] {
			gone = gone[1:]
		} else {
			kept = append(kept, p)
		}
	}
	return kept
}

// takes reports whether a list of fixed ports has one that overlaps p.
func (l portList) takes(p Port) bool {
	i, _ := slices.BinarySearchFunc(l, p.First, func(held Port, number uint16) int {
		return cmp.Compare(held.First, number)
	})
	for ; i < len(l) && l[i].First <= p.Last; i++ {
		if l[i].overlaps(p) {
			return true
		}
	}
	return false
}

func (l portList) takesAnyOf(s *portSet) bool {
	return slices.ContainsFunc(s.fixed, l.takes) || slices.ContainsFunc(s.ranges, l.takes)
}

func (l portList) countOverlapping(p Port) int {
	count := 0
	for _, held := range l {
		if held.overlaps(p) {
			count++
		}
	}
	return count
}
