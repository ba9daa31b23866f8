package cli

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

const defaultTLSPort = 7951

// addressFlags say where a member listens and where others reach it.
type addressFlags struct {
	advertise, bind     string
	gossipPort, tlsPort uint16
	given               func(flag string) bool
}

func (f *addressFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.advertise, "advertise", "", "`IP` at which other members reach this one (default: chosen by route)")
	flags.StringVar(&f.bind, "bind", "", "`IP` to listen on for other members (default: all)")
	flags.Uint16Var(&f.gossipPort, "gossip-port", discovery.DefaultGossipPort, "TCP and UDP `port` for gossip; 0 takes any")
	flags.Uint16Var(&f.tlsPort, "tls-port", defaultTLSPort, "TCP `port` that managers dial; 0 takes any")
	f.given = flags.Changed
}

// endpoint is a member's place on the network.
type endpoint struct {
	datadir.Address
	bind netip.Addr // the zero value means all addresses
}

// resolve fills in what the flags leave open: from the address that the member
// had last, which is in the join URLs that people hold, or else from defaults.
func (f *addressFlags) resolve(last datadir.Address, seeds []string, log logrus.FieldLogger) (endpoint, error) {
	e := endpoint{Address: datadir.Address{GossipPort: f.gossipPort, TLSPort: f.tlsPort}}
	if !f.given("gossip-port") {
		e.GossipPort = cmp.Or(last.GossipPort, e.GossipPort)
	}
	if !f.given("tls-port") {
		e.TLSPort = cmp.Or(last.TLSPort, e.TLSPort)
	}

	var err error
	if e.bind, err = parseBind(f.bind); err != nil {
		return e, err
	}
	switch {
	case f.advertise != "":
		e.IP, err = parseAdvertise(f.advertise)
	case e.bind.IsValid():
		e.IP = e.bind
	case advertise.IsOwn(last.IP):
		e.IP = last.IP
	default:
		if e.IP, err = advertise.Choose(seeds); err == nil && last.IP.IsValid() {
			log.Warnf("Advertising %s, as the last address, %s, is not this machine's: to keep that one, give it as --advertise", e.IP, last.IP)
		}
	}
	return e, err
}

func parseBind(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(text)
	if text == "" || ip.IsUnspecified() {
		return netip.Addr{}, nil
	}
	if err != nil {
		return ip, fmt.Errorf("--bind: %q is not an IP address", text)
	}
	return ip.Unmap(), nil
}

func parseAdvertise(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		return ip, fmt.Errorf("--advertise: %q is not a bare IP address (ports go in --gossip-port and --tls-port)", text)
	}
	if ip.IsUnspecified() || ip.IsMulticast() {
		return ip, fmt.Errorf("--advertise: other members cannot dial %s: give one of this machine's addresses", ip)
	}
	return ip.Unmap(), nil
}
