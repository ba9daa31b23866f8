package discovery

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/sirupsen/logrus"
)

const secretSize = 32

// GossipConfig describes one member of a gossip cluster.
type GossipConfig struct {
	// URL is the join URL of the cluster, as `shoal token` prints it. It supplies Secret and Seeds, which must then be
	// empty.
	URL string
	// Secret is the 32-byte key that encrypts the cluster's gossip. It is for a member that has no URL, as when it
	// founds the cluster.
	Secret []byte
	// Seeds are members to join through, each as HOST or HOST:PORT. They need not be up yet, and a founder has none.
	Seeds []string

	// Key is the member's identity.
	Key ed25519.PrivateKey

	// Advertise is the address at which other members reach this one.
	Advertise netip.Addr
	// Bind is the address to listen on. The zero value means all.
	Bind netip.Addr
	// Port is for gossip, over both TCP and UDP. Zero means any that is free.
	Port int
	// TLSPort is the port in this member's [Entry].
	TLSPort int

	// Manager and Engine are the member's roles. Others cannot verify
	// them, so they grant nothing. A member with neither only observes the cluster.
	Manager, Engine bool

	// PeersFile, if set, is where some members are remembered, so that a
	// restart finds the cluster without a seed.
	PeersFile string

	// Pace is the time between probes, from which the other timings derive.
	// Zero means one second. Members of a cluster should agree on it.
	Pace time.Duration
	// Log receives warnings, and memberlist's own log at debug level. Nil means
	// the standard logger.
	Log logrus.FieldLogger
}

// resolved returns c checked and with its defaults.
func (c GossipConfig) resolved() (GossipConfig, error) {
	c.Advertise = c.Advertise.Unmap()
	c.Pace = cmp.Or(c.Pace, time.Second)
	c.Log = orStandard(c.Log)

	var err error
	if c.URL != "" {
		if len(c.Secret)+len(c.Seeds) > 0 {
			return c, errors.New("a gossip member takes either a URL, or a secret and seeds")
		}
		if c.Secret, c.Seeds, err = readJoinURL(c.URL); err != nil {
			return c, err
		}
	}
	switch {
	case len(c.Secret) != secretSize: // memberlist would take an empty key to mean no encryption
		return c, fmt.Errorf("the gossip key has %d bytes, not %d", len(c.Secret), secretSize)
	case len(c.Key) != ed25519.PrivateKeySize:
		return c, errors.New("a gossip member needs an Ed25519 key")
	case !c.Advertise.IsValid() || c.Advertise.IsUnspecified() || c.Advertise.IsMulticast() || c.Advertise.Zone() != "":
		return c, fmt.Errorf("cannot advertise %s: "+
			"set --advertise to an address at which the other members reach this machine", c.Advertise)
	case min(c.Port, c.TLSPort) < 0 || max(c.Port, c.TLSPort) > math.MaxUint16:
		return c, fmt.Errorf("the gossip port (%d) and the TLS port (%d) must be from 0 to 65535", c.Port, c.TLSPort)
	case c.Pace < time.Millisecond:
		return c, fmt.Errorf("the pace of gossip must be 1ms or more, not %s", c.Pace)
	}
	if c.Seeds, err = parseSeeds(c.Seeds); err != nil {
		return c, fmt.Errorf("gossip seeds: %w", err)
	}
	return c, nil
}

// baseConfig has the settings that members and [List] share.
func baseConfig(secret []byte) *memberlist.Config {
	config := memberlist.DefaultLANConfig()
	config.SecretKey = secret
	config.EnableCompression = false // most of the state is keys and signatures
	return config
}
