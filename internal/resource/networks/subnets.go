package networks

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// checkSubnets refuses an overlay network whose subnet is in use on any node. The swarm does not know the nodes'
// local networks, and a container cannot join two networks that overlap.
func (o *overlays) checkSubnets(ipam *apinetwork.IPAM) error {
	if err := limit.Check("subnets", len(ipam.Config), limit.Subnets); err != nil {
		return err
	}
	for _, config := range ipam.Config {
		wanted, err := netip.ParsePrefix(config.Subnet)
		if err != nil { // The engine will refuse it with its own message.
			continue
		}
		for _, e := range o.engines.Healthy() {
			for _, n := range e.Mirror.AllNetworks() {
				if !o.isGone(n) && overlaps(n, wanted) {
					return fault.Forbidden("invalid pool request: Pool overlaps with other one on this address space: "+
						"that of network %s on node %s", n.Name, e.Name())
				}
			}
		}
	}
	return nil
}

func overlaps(n *view.Resource, wanted netip.Prefix) bool {
	return slices.ContainsFunc(n.Subnets(), wanted.Overlaps)
}

// isTakenOn reports whether a network on e overlaps one of the subnets.
func isTakenOn(e *view.Engine, subnets []netip.Prefix) bool {
	return slices.ContainsFunc(subnets, func(wanted netip.Prefix) bool {
		return slices.ContainsFunc(e.Mirror.AllNetworks(), func(n *view.Resource) bool { return overlaps(n, wanted) })
	})
}

// leaveRoomBelow makes the swarm assign addresses only from the upper half of each subnet, and returns the ranges
// that it has added for that. The swarm also gives an address to every node, so users could not otherwise tell
// which addresses are free for --ip.
func leaveRoomBelow(ipam *apinetwork.IPAM) (added []string) {
	const smallestSplit = 28 // Half of a smaller subnet is too little for the nodes and containers.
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
		// By default the gateway would come from the range too.
		ipam.Config[i].Gateway = cmp.Or(config.Gateway, first.Next().String())
		added = append(added, ipam.Config[i].IPRange)
	}
	return added
}

// addRanges applies leaveRoomBelow to a request, and lists the added ranges in a label for hideRanges.
func addRanges(request *rawjson.Object, ipam *apinetwork.IPAM) {
	if added := leaveRoomBelow(ipam); len(added) > 0 {
		request.Edit("IPAM", func(object *rawjson.Object) { object.Set("Config", rawjson.Encode(ipam.Config)) })
		list := rawjson.Encode(strings.Join(added, ","))
		request.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.AddedRanges, list) })
	}
}

// hideRanges shows a network's subnets as the client gave them. Otherwise a tool that compares them with its own
// settings would recreate the network on every run.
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
