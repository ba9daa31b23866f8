package discovery_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"net/netip"

	"github.com/shoal-cluster/shoal/discovery"
)

// token stands in for the token of a real cluster. All of its secrets are zero.
const token = "SHL1AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA" +
	"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACOIxjm"

var loopback = netip.MustParseAddr("127.0.0.1")

func ExampleList() {
	url, stop := startCluster() // in a real program, what `shoal token` prints
	defer stop()

	engines, err := discovery.List(context.Background(), url)
	if err != nil {
		log.Panic(err)
	}
	for _, engine := range engines {
		fmt.Println(engine.Addr)
	}
	// Output: 127.0.0.1:7951
}

// A program joins a cluster as an observer, and waits until it has an engine.
func Example() {
	url, stop := startCluster() // in a real program, what `shoal token` prints
	defer stop()

	_, key, _ := ed25519.GenerateKey(nil)
	gossip, err := discovery.NewGossip(discovery.GossipConfig{URL: url, Key: key, Advertise: loopback, Bind: loopback})
	if err != nil {
		log.Panic(err)
	}
	defer run(gossip)()

	ctx, found := context.WithCancel(context.Background())
	defer found()
	_ = gossip.Watch(ctx, func(engines []discovery.Entry) {
		if len(engines) > 0 {
			fmt.Println("an engine's agent is at", engines[0].Addr)
			found()
		}
	})
	// Output: an engine's agent is at 127.0.0.1:7951
}

// startCluster runs a cluster of one member with an engine, and returns its join URL.
func startCluster() (url string, stop func()) {
	_, key, _ := ed25519.GenerateKey(nil)
	gossip, err := discovery.NewGossip(discovery.GossipConfig{
		Secret: make([]byte, 32), // as in the token
		Key:    key, Advertise: loopback, Bind: loopback, TLSPort: 7951, Manager: true, Engine: true,
	})
	if err != nil {
		log.Panic(err)
	}
	return discovery.GossipURL(token, []string{gossip.Addr()}), run(gossip)
}

// run keeps a member in its cluster until stop is called.
func run(gossip *discovery.Gossip) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	left := make(chan error)
	go func() { left <- gossip.Run(ctx) }()
	return func() {
		cancel()
		<-left
	}
}
