package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"hash/maphash"
	"io/fs"
	"net/netip"
	"slices"

	"github.com/moby/sys/atomicwriter"
)

// maxRemembered is plenty: one peer that answers leads to all the rest.
const maxRemembered = 32

// peer is what it takes to look for a member again.
type peer struct {
	ID      string         `json:"id"`
	Addr    netip.AddrPort `json:"addr"`
	Manager bool           `json:"manager,omitempty"`
}

func (m member) peer() peer {
	return peer{ID: m.id, Addr: m.addr, Manager: m.Manager}
}

// peersFile carries peers over a restart. With no path it does nothing.
type peersFile struct {
	path  string
	seed  maphash.Seed
	saved []peer
}

func (f *peersFile) load() ([]peer, error) {
	data, err := readFile(f.path)
	if f.path == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parsePeers(data)
}

// parsePeers leaves out peers without an address. They could never be found, and so would be kept for ever.
func parsePeers(data []byte) ([]peer, error) {
	var peers []peer
	if err := json.Unmarshal(data, &peers); err != nil {
		return nil, err
	}
	peers = slices.DeleteFunc(peers, func(p peer) bool { return !p.Addr.IsValid() })
	return peers[:min(len(peers), maxRemembered)], nil
}

// save writes the peers most worth remembering, if they have changed.
func (f *peersFile) save(r *roster, selfID string) error {
	if f.path == "" {
		return nil
	}
	peers := f.choose(r.livePeers(selfID), r.lostPeers())
	if slices.Equal(peers, f.saved) {
		return nil
	}
	data, err := json.Marshal(peers)
	if err != nil {
		return err
	}
	if err := atomicwriter.WriteFile(f.path, data, 0o600); err != nil {
		return err
	}
	f.saved = peers
	return nil
}

// choose prefers managers, then the live, then the lately lost. Among the live
// each member has its own lasting order, so that the file seldom changes and
// no peer is everyone's first choice.
func (f *peersFile) choose(live, lost []peer) []peer {
	slices.SortFunc(live, func(a, b peer) int {
		return cmp.Compare(maphash.Comparable(f.seed, a.Addr), maphash.Comparable(f.seed, b.Addr))
	})
	slices.Reverse(lost)
	managers, agents := splitByRole(slices.Concat(live, lost))
	peers := slices.Concat(managers[:min(len(managers), maxRemembered/2)], agents)
	return peers[:min(len(peers), maxRemembered)]
}

func splitByRole(peers []peer) (managers, agents []peer) {
	for _, p := range peers {
		if p.Manager {
			managers = append(managers, p)
		} else {
			agents = append(agents, p)
		}
	}
	return managers, agents
}
