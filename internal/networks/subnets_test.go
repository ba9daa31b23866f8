package networks

import (
	"testing"

	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/google/go-cmp/cmp"
)

func TestAutomaticAddressesComeFromTheUpperHalf(t *testing.T) {
	type config = apinetwork.IPAMConfig
	for _, c := range []struct{ given, want config }{
		{config{Subnet: "10.5.0.0/24"}, config{Subnet: "10.5.0.0/24", IPRange: "10.5.0.128/25", Gateway: "10.5.0.1"}},
		{config{Subnet: "172.28.0.0/16", Gateway: "172.28.5.254"}, config{Subnet: "172.28.0.0/16", IPRange: "172.28.128.0/17", Gateway: "172.28.5.254"}},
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
