package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/manager/member"
)

const (
	localSocket = "/var/run/docker.sock"
	localEngine = "unix://" + localSocket
	noEngine    = "none"
)

// memberFlags are the flags that `shoal manage` and `shoal join` have in common.
type memberFlags struct {
	dataDir             dataDirFlag
	advertise, bind     string
	gossipPort, tlsPort uint16
	engine, gpus        string
	labels              []string
	shutdownTimeout     time.Duration
	given               func(flag string) bool
}

func (f *memberFlags) register(flags *pflag.FlagSet, engineUsage string) {
	f.dataDir.register(flags)
	flags.StringVar(&f.advertise, "advertise", "", "`IP` at which other members reach this one (default: chosen by route)")
	flags.StringVar(&f.bind, "bind", "", "`IP` to listen on for other members (default: all)")
	flags.Uint16Var(&f.gossipPort, "gossip-port", discovery.DefaultGossipPort,
		"TCP and UDP `port` for gossip; 0 takes any")
	flags.Uint16Var(&f.tlsPort, "tls-port", member.DefaultTLSPort, "TCP `port` that managers dial; 0 takes any")
	flags.StringVar(&f.engine, "engine", "", engineUsage)
	flags.StringArrayVar(&f.labels, "label", nil, "`key=value` to add to the engine's labels (repeatable)")
	flags.StringVar(&f.gpus, "gpus", "",
		"the engine's GPUs: a `count`, device=0,2, a list of UUIDs, or none (default: ask nvidia-smi)")
	flags.DurationVar(&f.shutdownTimeout, "shutdown-timeout", 30*time.Second,
		"how long requests in flight may take to finish after SIGTERM")
	f.given = flags.Changed
}

// parse checks the flags, and returns a configuration that lacks only its Home. The member
// offers the engine at engineURL, which may be noEngine.
func (f *memberFlags) parse(ctx context.Context, engineURL string, con *console) (member.Config, error) {
	config := member.Config{
		ShutdownTimeout: f.shutdownTimeout, Version: version, Log: con.log, Proc: con.proc,
		HolderCommand: con.holderCommand,
	}
	if f.shutdownTimeout < 0 {
		return config, errors.New("--shutdown-timeout cannot be negative")
	}
	var err error
	if config.Network, err = f.network(); err != nil {
		return config, err
	}
	config.Offer, err = f.offer(ctx, engineURL, con.log)
	return config, err
}

func (f *memberFlags) network() (network member.Network, err error) {
	if f.given("gossip-port") {
		network.GossipPort = &f.gossipPort
	}
	if f.given("tls-port") {
		network.TLSPort = &f.tlsPort
	}
	if bind, err := netip.ParseAddr(f.bind); f.bind != "" && err != nil {
		return network, fmt.Errorf("--bind: %q is not an IP address", f.bind)
	} else if !bind.IsUnspecified() {
		network.Bind = bind.Unmap()
	}
	if f.advertise != "" {
		network.Advertise, err = parseAdvertise(f.advertise)
	}
	return network, err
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

func (f *memberFlags) offer(ctx context.Context, engineURL string, log logrus.FieldLogger) (member.Offer, error) {
	if engineURL == noEngine {
		if len(f.labels) > 0 || f.gpus != "" {
			return member.Offer{}, errors.New("--label and --gpus describe an engine, and this node offers none: see --engine")
		}
		return member.Offer{}, nil
	}
	engine, err := agent.ParseEngine(engineURL)
	if err != nil {
		return member.Offer{}, fmt.Errorf("--engine: %w", err)
	}
	labels := map[string]string{}
	for _, pair := range f.labels {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return member.Offer{}, fmt.Errorf("--label: %q is not key=value", pair)
		}
		labels[key] = value
	}
	return member.NewOffer(ctx, engine, labels, f.gpus, log)
}
