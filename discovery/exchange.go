package discovery

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/hashicorp/memberlist"
)

const (
	secretSize = 32
	// wrongKeyPhrase is how memberlist words what it cannot decrypt.
	wrongKeyPhrase = "no installed keys could decrypt"
)

// ErrWrongKey marks a member that cannot read this one's gossip.
var ErrWrongKey = errors.New("it has another gossip key, so the token is not that cluster's: run `shoal token` on its manager for the right one")

// baseConfig has the settings that members and listers share.
func baseConfig(secret []byte) *memberlist.Config {
	config := memberlist.DefaultLANConfig()
	config.SecretKey = secret
	config.EnableCompression = false // most of the state is keys and signatures
	return config
}

// checkSecret matters because memberlist takes an empty key to mean no encryption.
func checkSecret(secret []byte) error {
	if len(secret) != secretSize {
		return fmt.Errorf("the gossip key has %d bytes, not %d", len(secret), secretSize)
	}
	return nil
}

// exchange trades the whole list of members with the one at addr, over TCP.
func exchange(list *memberlist.Memberlist, addr netip.AddrPort) error {
	_, err := list.Join([]string{addr.String()})
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), wrongKeyPhrase):
		return ErrWrongKey
	}
	// Join flattens the cause into a bulleted list, here of one.
	_, cause, _ := strings.Cut(err.Error(), addr.String()+": ")
	if cause = strings.TrimSpace(cause); cause == "" {
		return err
	}
	return errors.New(cause)
}
