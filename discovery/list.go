package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// List returns the engines of the cluster that has the given join URL, as `shoal token` prints it. They are ordered by
// ID, and are those that the first seed to answer knows. List opens no port, and the members never hear of it.
func List(ctx context.Context, url string) ([]Entry, error) {
	secret, seeds, err := readJoinURL(url)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan []Entry, len(seeds))
	err = fanout.Each(seeds, len(seeds), func(seed string) error {
		entries, err := ask(ctx, secret, seed)
		if err != nil {
			return fmt.Errorf("ask %s for the members: %w", seed, err)
		}
		answers <- entries
		cancel()
		return nil
	})
	if len(answers) == 0 {
		return nil, err
	}
	return <-answers, nil
}

func ask(ctx context.Context, secret []byte, seed string) ([]Entry, error) {
	// This memberlist has no signed metadata, so it does not admit even itself, and has
	// nobody to tell the seed about.
	members := newRoster(nil)
	config, format := baseConfig(secret), newWire([secretSize]byte(secret))
	config.Transport = dialOnly{newTransport(ctx, sockets{dial: dial}, format, nil, func(netip.AddrPort) {})}
	config.AdvertiseAddr = netip.IPv4Unspecified().String()
	config.Alive, config.Events = members, members
	config.ProbeInterval, config.GossipInterval, config.PushPullInterval = 0, 0, 0
	config.LogOutput = io.Discard
	list, err := memberlist.Create(config)
	if err != nil {
		return nil, err
	}
	defer list.Shutdown() //nolint:errcheck // it has no error to return

	if err := exchangeWithSeed(ctx, list, seed); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	entries, _ := members.engines(nil)
	return entries, nil
}

// dialOnly is a transport that is never opened, and has no sockets to send packets from or to close.
type dialOnly struct{ *transport }

func (dialOnly) WriteTo([]byte, string) (time.Time, error) { return time.Time{}, errors.ErrUnsupported }

func (t dialOnly) Shutdown() error {
	t.stop()
	return nil
}
