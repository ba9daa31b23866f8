package networks

import (
	"crypto/rand"
	"encoding/json"
	"net/netip"
	"slices"
	"strconv"

	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// chosenKey is the member of a stored request that tells a subnet from the pool from one of the client's.
	chosenKey = "ShoalSubnet"

	bridgeOption = "com.docker.network.bridge."
)

// A recipe is the stored request from which a movable network is made on each of its nodes.
type recipe struct {
	apinetwork.CreateRequest
	// Chosen is the subnet that Shoal has added from the pool, if any.
	Chosen netip.Prefix `json:"ShoalSubnet"`
}

func (x *index) recipe(name string) *recipe {
	var r recipe
	_ = json.Unmarshal([]byte(x.homes.Home(name).Request), &r) // It was validated before it was stored.
	return &r
}

// clashesOn reports whether the subnet that Shoal chose would hide something that e reaches. A client's own subnet
// may, as it may on one engine.
func (r *recipe) clashesOn(e *view.Engine) bool {
	// An agent cannot tell that a bridge with a name of the client's is Docker's, and reports its route.
	named := r.Options[bridgeOption+"name"] != ""
	for route := range reachedBy(e) {
		if route.Overlaps(r.Chosen) && (!named || route != r.Chosen) {
			return true
		}
	}
	return false
}

// askedSubnets returns the subnets that a request names. It is not plain if an IPAM plugin gives out its addresses,
// or if the engine is going to refuse them. Shoal then leaves them alone.
func askedSubnets(options *apinetwork.CreateRequest) (subnets []netip.Prefix, plain bool) {
	ipam := options.IPAM
	if ipam == nil {
		return nil, true
	}
	if ipam.Driver != "" && ipam.Driver != "default" || len(ipam.Config) > limit.Subnets {
		return nil, false
	}
	for _, config := range ipam.Config {
		subnet, err := netip.ParsePrefix(config.Subnet)
		if err != nil {
			return nil, false
		}
		subnets = append(subnets, subnet)
	}
	return subnets, true
}

func isIPv4(subnet netip.Prefix) bool { return subnet.Addr().Is4() }
func isIPv6(subnet netip.Prefix) bool { return subnet.Addr().Is6() }

func hasIPv4(options *apinetwork.CreateRequest) bool {
	return isOn(options.EnableIPv4, options.Options["com.docker.network.enable_ipv4"], true)
}

func hasIPv6(options *apinetwork.CreateRequest) bool {
	return isOn(options.EnableIPv6, options.Options["com.docker.network.enable_ipv6"], false)
}

// isOn reads a switch as an engine does: from its field, or else from its driver option.
func isOn(field *bool, option string, byDefault bool) bool {
	if field != nil {
		return *field
	}
	if on, err := strconv.ParseBool(option); err == nil {
		return on
	}
	return byDefault
}

// addSubnet adds a subnet to a request, with the gateway that an engine would choose. Engines before 29 show the
// gateway of a requested subnet only if that was requested too.
func addSubnet(request *rawjson.Object, options *apinetwork.CreateRequest, subnet netip.Prefix) {
	config := apinetwork.IPAMConfig{Subnet: subnet.String()}
	if hasGateway(options, subnet) {
		config.Gateway = subnet.Addr().Next().String()
	}
	request.Edit("IPAM", func(ipam *rawjson.Object) {
		var configs []string
		for _, other := range ipam.Get("Config").Array() {
			configs = append(configs, other.Raw)
		}
		ipam.Set("Config", rawjson.Array(append(configs, rawjson.Encode(config))))
	})
}

func hasGateway(options *apinetwork.CreateRequest, subnet netip.Prefix) bool {
	if isIPv6(subnet) {
		return options.Options[bridgeOption+"gateway_mode_ipv6"] != "isolated"
	}
	inhibited := options.Internal && isOn(nil, options.Options[bridgeOption+"inhibit_ipv4"], false)
	return !inhibited && options.Options[bridgeOption+"gateway_mode_ipv4"] != "isolated"
}

// needsUniqueIPv6 reports whether Shoal should choose the IPv6 subnet of a network that is made on e. An engine
// would give the same one to its next network as soon as this one had left. But a pool that its operator has set
// may be routed to the host, so that is still used.
func needsUniqueIPv6(e *view.Engine, options *apinetwork.CreateRequest, asked []netip.Prefix) bool {
	return hasIPv6(options) && !slices.ContainsFunc(asked, isIPv6) && !slices.ContainsFunc(e.Status().AddressPools, isIPv6)
}

// uniqueIPv6 returns a unique local /64. With 56 random bits, it needs no record to be free everywhere.
func uniqueIPv6() netip.Prefix {
	octets := [16]byte{0xfd}
	_, _ = rand.Read(octets[1:8]) // It never fails.
	return netip.PrefixFrom(netip.AddrFrom16(octets), 64)
}
