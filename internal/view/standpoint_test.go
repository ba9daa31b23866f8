package view

import (
	"net/netip"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view/present"
)

const listedWithAddresses = `{"Image":"web","Command":"serve","Created":1,"Ports":[` +
	`{"IP":"0.0.0.0","PrivatePort":80,"PublicPort":8080,"Type":"tcp"},` +
	`{"IP":"::","PrivatePort":80,"PublicPort":8080,"Type":"tcp"}],"HostConfig":{"NetworkMode":"bridge"},` +
	`"NetworkSettings":{"Networks":{"bridge":{"IPAMConfig":null,"Links":null,"Aliases":null,"DriverOpts":null,` +
	`"MacAddress":"02:42:ac:11:00:02","GwPriority":0,"NetworkID":"","EndpointID":"","Gateway":"172.17.0.1",` +
	`"IPAddress":"172.17.0.2","IPPrefixLen":16,"IPv6Gateway":"","GlobalIPv6Address":"","GlobalIPv6PrefixLen":0}}},` +
	`"Mounts":[]}`

// listings returns a container, and ways to list it that leave its entry as it is or change it.
func listings(t testing.TB) (*Container, map[string]Presentation) {
	pool := NewPool(Policy{FailureLimit: 1})
	t.Cleanup(pool.Close)
	ip, listed := netip.MustParseAddr("192.0.2.1"), gjson.Parse(listedWithAddresses)
	c := &Container{Engine: pool.New("a", "", "", nil), Name: "web", Summary: present.Summary(listed, nil, ip)}
	c.prepareSummary(listed.Get("Ports"), ip)
	how := Presentation{Now: time.Now(), ImageID: func(c *Container) string { return c.ImageID }}
	ways := map[string]Presentation{"from afar": how}
	answers := func(*Container, present.Port) bool { return true }
	how.Standpoint = NewStandpoint([]*Engine{pool.New("b", "", "", nil)}, answers)
	ways["from another node"] = how
	return c, ways
}

func TestFittingAListToItsClientAllocatesNothing(t *testing.T) {
	c, ways := listings(t)
	entry := make([]byte, 0, 4<<10)
	for name, want := range map[string]string{
		"from afar": `[["192.0.2.1"],"172.17.0.2"]`, "from another node": `[["0.0.0.0","::"],""]`,
	} {
		allocations := testing.AllocsPerRun(10, func() { entry = c.AppendSummary(entry[:0], ways[name]) })
		got := gjson.GetBytes(entry, "[Ports.#.IP,NetworkSettings.Networks.bridge.IPAddress]").Raw
		if got != want || allocations > 0 {
			t.Errorf("%s: got %s with %v allocations, want %s with none", name, got, allocations, want)
		}
	}
}

func BenchmarkListEntry(b *testing.B) {
	c, ways := listings(b)
	var entry []byte
	for name, how := range ways {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				entry = c.AppendSummary(entry[:0], how)
			}
		})
	}
}
