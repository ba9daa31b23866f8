package spec

import (
	"cmp"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// CheckSize refuses a request with too many of the things that placing has to look up or compare.
func (c *Container) CheckSize() error {
	devices := len(c.Host.DeviceRequests)
	for _, request := range c.Host.DeviceRequests {
		devices += len(request.DeviceIDs)
	}
	return cmp.Or(
		limit.Check("labels, with Shoal's own", len(c.Labels), limit.Labels),
		limit.Check("keys to spread over", len(c.Placement.Spread), limit.SpreadKeys),
		limit.Check("mounts", len(c.Host.Binds)+len(c.Host.Mounts), limit.Mounts),
		limit.Check("networks", len(c.Endpoints), limit.Networks),
		limit.Check("links and containers to take volumes from",
			len(c.Host.Links)+len(c.Host.VolumesFrom), limit.Dependencies),
		limit.Check("device requests and device IDs", devices, limit.Devices),
		c.checkSharedPorts(),
		c.Directives.CheckSize(),
	)
}

// CheckSize refuses too many expressions, because each is evaluated for every node.
func (d *Directives) CheckSize() error {
	expressions := d.Expressions()
	var regexps []string
	for _, text := range expressions {
		if _, value, _ := strings.Cut(text, "="); strings.HasSuffix(value, "/") {
			regexps = append(regexps, strings.TrimPrefix(strings.TrimLeft(strings.TrimSuffix(value, "/"), "=~"), "/"))
		}
	}
	return cmp.Or(limit.Check("expressions", len(expressions), limit.Expressions), limit.CheckRegexps(regexps...))
}

func (c *Container) checkSharedPorts() error {
	ranges, most, uses := 0, 0, map[string]int{}
	for _, bindings := range c.Host.PortBindings {
		for _, binding := range bindings {
			if strings.Contains(binding.HostPort, "-") {
				ranges++
			} else if port := strings.TrimLeft(binding.HostPort, "0"); port != "" {
				uses[port]++
				most = max(most, uses[port])
			}
		}
	}
	return cmp.Or(
		limit.Check("ports that are each published on a range", ranges, limit.SharedPorts),
		limit.Check("bindings of one host port", most, limit.SharedPorts),
	)
}
