package networks

import (
	"testing"

	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func TestAutomaticAddressesComeFromTheUpperHalf(t *testing.T) {
	type config = apinetwork.IPAMConfig
	for _, c := range []struct{ given, want config }{
		{config{Subnet: "10.5.0.0/24"}, config{Subnet: "10.5.0.0/24", IPRange: "10.5.0.128/25", Gateway: "10.5.0.1"}},
		{
			config{Subnet: "172.28.0.0/16", Gateway: "172.28.5.254"},
			config{Subnet: "172.28.0.0/16", IPRange: "172.28.128.0/17", Gateway: "172.28.5.254"},
		},
		{config{Subnet: "10.5.4.0/23"}, config{Subnet: "10.5.4.0/23", IPRange: "10.5.5.0/24", Gateway: "10.5.4.1"}},
		{config{Subnet: "10.5.0.0/24", IPRange: "10.5.0.0/24"}, config{Subnet: "10.5.0.0/24", IPRange: "10.5.0.0/24"}},
		{config{Subnet: "10.5.0.0/29"}, config{Subnet: "10.5.0.0/29"}},
		{config{Subnet: "fd00::/16"}, config{Subnet: "fd00::/16"}},
		{config{Subnet: "none"}, config{Subnet: "none"}},
	} {
		ipam := &apinetwork.IPAM{Config: []config{c.given}}
		leaveRoomBelow(ipam)
		if diff := cmp.Diff(c.want, ipam.Config[0]); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", c.given, diff)
		}
	}
}

func TestAddedRangesAreHiddenAgain(t *testing.T) {
	asked := func() apinetwork.CreateOptions {
		ipam := &apinetwork.IPAM{Config: []apinetwork.IPAMConfig{
			{Subnet: "10.5.0.0/24", Gateway: "10.5.0.1"},
			{Subnet: "10.6.0.0/24", IPRange: "10.6.0.128/25"},
		}}
		return apinetwork.CreateOptions{Labels: map[string]string{"app": "shop"}, IPAM: ipam}
	}
	network := rawjson.From(gjson.Parse(rawjson.Encode(asked())))
	addRanges(&network, asked().IPAM)
	if got := network.Get("IPAM").Get("Config.0.IPRange").Str; got != "10.5.0.128/25" {
		t.Errorf("the engine is given the range %q", got)
	}
	hideRanges(&network)
	if diff := cmp.Diff(gjson.Parse(rawjson.Encode(asked())).Value(), gjson.Parse(network.String()).Value()); diff != "" {
		t.Errorf("(-asked +shown):\n%s", diff)
	}
}
