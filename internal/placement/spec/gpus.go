package spec

import (
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (c *Container) checkGPUs() error {
	for _, r := range c.Host.DeviceRequests {
		if engine.IsGPURequest(r) && r.Count != 0 && len(r.DeviceIDs) > 0 {
			return fault.Invalid("cannot set both Count and DeviceIDs on device request")
		}
	}
	return nil
}

// UseGPUs names the devices in each request for a number of GPUs, or for all: left to
// itself, an engine gives every container the same ones. The devices that the container
// had named come first among ids.
func (c *Container) UseGPUs(ids []string) {
	if len(ids) == 0 || len(c.Host.DeviceRequests) == 0 {
		return
	}
	counted := ids[max(len(ids)-engine.GPUsOf(c.Host.DeviceRequests).Count, 0):]
	c.document.Edit("HostConfig", func(host *rawjson.Object) {
		var requests []string
		for i, raw := range host.Get("DeviceRequests").Array() {
			request := rawjson.From(raw)
			if r := c.Host.DeviceRequests[i]; engine.IsGPURequest(r) && r.Count != 0 {
				given := ids
				if r.Count > 0 && r.Count <= len(counted) {
					given, counted = counted[:r.Count], counted[r.Count:]
				}
				request.Set("Count", "0")
				request.Set("DeviceIDs", rawjson.Encode(given))
			}
			requests = append(requests, request.String())
		}
		host.Set("DeviceRequests", rawjson.Array(requests))
	})
}
