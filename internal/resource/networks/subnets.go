package networks

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// checkSubnets refuses an overlay network whose subnet is taken on any node. A swarm knows
// nothing of the nodes' own networks, and a container could not be on both.
func (s *Service) checkSubnets(ipam *apinetwork.IPAM) error {
	if ipam == nil {
		return nil
	}
	if err := limit.Check("subnets", len(ipam.Config), limit.Subnets); err != nil {
		return err
	}
	for _, config := range ipam.Config {
		wanted, err := netip.ParsePrefix(config.Subnet)
		if err != nil { // which is for the engine to put into words
			continue
		}
		for _, e := range s.Engines.Healthy() {
			for _, n := range e.AllNetworks() {
				if !s.isGone(n) && overlaps(n, wanted) {
					return fault.Forbidden("invalid pool request: Pool overlaps with other one on this address space: that of network %s on node %s", n.Name, e.Name())
				}
			}
		}
	}
	return nil
}

func overlaps(n *engine.Resource, wanted netip.Prefix) bool {
	for _, subnet := range gjson.Get(n.Summary, "IPAM.Config.#.Subnet").Array() {
		if taken, err := netip.ParsePrefix(subnet.Str); err == nil && taken.Overlaps(wanted) {
			return true
		}
	}
	return false
}

// leaveRoomBelow has a swarm take its automatic addresses from the upper half of each subnet.
// It gives one to every node as well, so those that are free for --ip could not be foreseen.
// It returns the ranges that it has added.
func leaveRoomBelow(ipam *apinetwork.IPAM) (added []string) {
	const smallestSplit = 28 // bits, below which half a subnet is too little for nodes and containers
	if ipam == nil || ipam.Driver != "" && ipam.Driver != "default" {
		return nil
	}
	for i, config := range ipam.Config {
		subnet, err := netip.ParsePrefix(config.Subnet)
		if err != nil || !subnet.Addr().Is4() || subnet.Bits() > smallestSplit || config.IPRange != "" {
			continue
		}
		first := subnet.Masked().Addr()
		middle := first.As4()
		middle[subnet.Bits()/8] |= 0x80 >> (subnet.Bits() % 8)
		ipam.Config[i].IPRange = netip.PrefixFrom(netip.AddrFrom4(middle), subnet.Bits()+1).String()
		ipam.Config[i].Gateway = cmp.Or(config.Gateway, first.Next().String()) // which would come from the range too
		added = append(added, ipam.Config[i].IPRange)
	}
	return added
}

// addRanges applies leaveRoomBelow to a request, and notes in a label what hideRanges is to undo.
func addRanges(request *rawjson.Object, ipam *apinetwork.IPAM) {
	if added := leaveRoomBelow(ipam); len(added) > 0 {
		request.Edit("IPAM", func(object *rawjson.Object) { object.Set("Config", rawjson.Encode(ipam.Config)) })
		request.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.AddedRanges, rawjson.Encode(strings.Join(added, ","))) })
	}
}

// hideRanges shows a network's subnets as they were asked for. A tool that compares them with
// its own settings would otherwise make the network again on every run.
func hideRanges(description *rawjson.Object) {
	added := engine.StringMap(description.Get("Labels"))[label.AddedRanges]
	if added == "" {
		return
	}
	description.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(label.AddedRanges) })
	description.Edit("IPAM", func(ipam *rawjson.Object) {
		var configs []string
		for _, described := range ipam.Get("Config").Array() {
			config := rawjson.From(described)
			if slices.Contains(strings.Split(added, ","), config.Get("IPRange").Str) {
				config.Delete("IPRange")
			}
			configs = append(configs, config.String())
		}
		ipam.Set("Config", rawjson.Array(configs))
	})
}
