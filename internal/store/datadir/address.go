package datadir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
)

// Address is where other members reach a node.
type Address struct {
	IP         netip.Addr `json:"ip"`
	GossipPort uint16     `json:"gossipPort"`
	TLSPort    uint16     `json:"tlsPort"`
}

// Gossip is the address to give others as a seed.
func (a Address) Gossip() netip.AddrPort { return netip.AddrPortFrom(a.IP, a.GossipPort) }

// TLS is the address that managers dial.
func (a Address) TLS() netip.AddrPort { return netip.AddrPortFrom(a.IP, a.TLSPort) }

// Address returns the address last remembered, or the zero Address.
func (d *Dir) Address() (Address, error) {
	address, err := read(d.file(addressFile), func(data []byte) (a Address, err error) {
		err = json.Unmarshal(data, &a)
		return a, err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return Address{}, nil
	}
	return address, err
}

// Remember keeps a manager's address, which is part of the join URL.
func (d *Dir) Remember(address Address) error {
	data, err := json.Marshal(address)
	if err != nil {
		return err
	}
	return d.write(addressFile, append(data, '\n'))
}
