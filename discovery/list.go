package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// List returns the engines of the cluster that has the given join URL, as `shoal token` prints it. They are ordered by
// ID, and are those that the first seed to answer knows. List opens no port, and the members never hear of it.
func List(ctx context.Context, url string) ([]Entry, error) {
	secret, seeds, err := readJoinURL(url)
	if err != nil {
		return nil, err
	}

	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type answer struct {
		entries []Entry
		err     error
	}
	answers := make(chan answer, len(seeds))
	for _, seed := range seeds {
		asking.Go(func() {
			entries, err := ask(ctx, secret, seed)
			if err != nil {
				err = fmt.Errorf("ask %s for the members: %w", seed, err)
			}
			answers <- answer{entries, err}
		})
	}
	var failures []error
	for range seeds {
		a := <-answers
		if a.err == nil {
			return a.entries, nil
		}
		failures = append(failures, a.err)
	}
	return nil, errors.Join(failures...)
}

func ask(ctx context.Context, secret []byte, seed string) ([]Entry, error) {
	addrs, err := resolve(ctx, seed)
	if err != nil {
		return nil, err
	}

	format, err := newWire(secret)
	if err != nil {
		return nil, err
	}
	// This memberlist has no signed metadata, so it does not admit even itself, and has
	// nobody to tell the seed about.
	members := newRoster(nil)
	config := baseConfig(secret)
	config.Transport = dialOnly{newTransport(ctx, sockets{dial: dial}, format, nil, func(netip.AddrPort) {})}
	config.AdvertiseAddr = netip.IPv4Unspecified().String()
	config.Alive, config.Events = admitFunc(members.admit), members
	config.ProbeInterval, config.GossipInterval, config.PushPullInterval = 0, 0, 0
	config.LogOutput = io.Discard
	list, err := memberlist.Create(config)
	if err != nil {
		return nil, err
	}
	defer list.Shutdown() //nolint:errcheck // it has no error to return

	for _, addr := range addrs {
		if err = exchange(list, addr); err == nil {
			entries, _ := members.engines(nil)
			return entries, nil
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, err
}

// dialOnly is a transport that is never opened, and has no sockets to send packets from or to close.
type dialOnly struct{ *transport }

func (dialOnly) WriteTo([]byte, string) (time.Time, error) { return time.Time{}, errors.ErrUnsupported }

func (t dialOnly) Shutdown() error {
	t.stop()
	return nil
}
