package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// List returns the engines of a gossip cluster, ordered by ID, as the first
// seed to answer knows them. It opens no port, and the members never hear of it.
func List(ctx context.Context, secret []byte, seeds []string) ([]Entry, error) {
	if err := checkSecret(secret); err != nil {
		return nil, err
	}
	seeds, err := parseSeeds(seeds)
	if err != nil {
		return nil, err
	}
	if len(seeds) == 0 {
		return nil, errors.New("there is no seed to ask for the members")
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
	// Having no card, this memberlist does not admit even itself, and so has
	// nobody to tell the seed about.
	members := newRoster(nil)
	config := baseConfig(secret)
	config.Transport = newScreen(outgoingOnly{ctx}, format)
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

// outgoingOnly is a memberlist.Transport that can only open streams.
type outgoingOnly struct{ ctx context.Context }

func (t outgoingOnly) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	return dial(t.ctx, addr, timeout)
}

func (outgoingOnly) FinalAdvertiseAddr(string, int) (net.IP, int, error) { return net.IPv4zero, 0, nil }
func (outgoingOnly) WriteTo([]byte, string) (time.Time, error) {
	return time.Time{}, errors.ErrUnsupported
}
func (outgoingOnly) PacketCh() <-chan *memberlist.Packet { return nil }
func (outgoingOnly) StreamCh() <-chan net.Conn           { return nil }
func (outgoingOnly) Shutdown() error                     { return nil }
