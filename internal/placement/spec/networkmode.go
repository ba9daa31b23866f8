package spec

import (
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// UseNetworkMode gives the engine another network mode, while the container joins the networks
// that it asked for. It does nothing if the engine needs the mode to tell which network a
// container-wide MAC address or an interface's sysctl is for.
func (c *Container) UseNetworkMode(mode string) {
	if c.document.Get("MacAddress").Str != "" {
		return
	}
	for key := range c.Host.Sysctls {
		if strings.Contains(key, ".eth") {
			return
		}
	}
	asked := string(c.Host.NetworkMode)
	if len(c.Endpoints) == 0 { // only then does an engine join the mode's network
		c.document.Edit("NetworkingConfig", func(config *rawjson.Object) {
			config.Set("EndpointsConfig", "{"+rawjson.Encode(asked)+":{}}")
		})
	}
	c.Labels[label.NetworkMode] = asked
	c.setHost("NetworkMode", rawjson.Encode(mode))
}
