package spec

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/pkg/stringid"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// A Copy is how to make a container again on another node, so that no client can tell the two apart.
type Copy struct {
	Request []byte
	// Host has the fields of the original's HostConfig for which Request has other values.
	Host map[string]json.RawMessage
	// Modes has, by their paths in the container, the Mode of the mounts that Request asks for in another way.
	Modes map[string]string
	// Anonymous has the anonymous volumes, which Request mounts by name.
	Anonymous []string
	// Leave is a network that the copy must be taken off. A create cannot ask for no network at all.
	Leave string
}

// CopyOf returns the copy of an inspected container. Cpus is as for [FromInspect]. A container on the host's network
// has its node's host name, unless it asked for another.
func CopyOf(inspected gjson.Result, cpus int64, nodeName string) Copy {
	body, host := settingsOf(inspected, cpus)
	asked, c := host, Copy{}
	mode, hostname := container.NetworkMode(host.Get("NetworkMode").Str), inspected.Get("Config.Hostname")
	if mode.IsHost() && !strings.HasPrefix(nodeName, hostname.Str) && host.Get("UTSMode").Str == "" {
		body.Set("Hostname", hostname.Raw)
	}
	if len(body.Get("Entrypoint").Array()) == 0 { // Without this, the image's would be used.
		body.Set("Entrypoint", `[""]`)
	}
	c.nameVolumes(&host, inspected.Get("Mounts").Array())
	if !mode.IsContainer() {
		c.joinNetworks(&body, &host, inspected)
	}
	for _, key := range []string{"Binds", "Mounts", "VolumesFrom", "NetworkMode"} {
		// Newer engines write bridge for default.
		if was := asked.Get(key).Raw; was != host.Get(key).Raw || key == "NetworkMode" && mode.IsDefault() {
			if c.Host == nil {
				c.Host = map[string]json.RawMessage{}
			}
			c.Host[key] = json.RawMessage(cmp.Or(was, "null"))
		}
	}
	body.Set("HostConfig", host.String())
	c.Request = []byte(body.String())
	return c
}

// nameVolumes has the copy ask by name for each mount that an engine has made up, or has taken from another container.
// That container may be gone by now.
func (c *Copy) nameVolumes(host *rawjson.Object, mounted []gjson.Result) {
	var binds, mounts []string
	named, options := map[string]bool{}, map[string]gjson.Result{} // by their paths in the container
	for _, bind := range host.Get("Binds").Array() {
		if parts := strings.Split(bind.Str, ":"); len(parts) > 1 {
			binds, named[cleanTarget(parts[1])] = append(binds, bind.Raw), true
		}
	}
	for _, m := range host.Get("Mounts").Array() {
		target := cleanTarget(m.Get("Target").Str)
		if m.Get("Type").Str == string(mount.TypeVolume) && m.Get("Source").Str == "" {
			options[target] = m.Get("VolumeOptions")
		} else {
			mounts, named[target] = append(mounts, m.Raw), true
		}
	}
	unnamed := slices.DeleteFunc(slices.Clone(mounted), func(m gjson.Result) bool {
		return named[cleanTarget(m.Get("Destination").Str)] || m.Get("Type").Str == string(mount.TypeTmpfs)
	})
	if len(host.Get("VolumesFrom").Array()) > 0 {
		host.Set("VolumesFrom", "null")
	}
	if len(unnamed)+len(options) == 0 {
		return
	}
	c.Modes = map[string]string{}
	for _, m := range unnamed {
		asked := mount.Mount{
			Type: mount.Type(m.Get("Type").Str), Source: cmp.Or(m.Get("Name").Str, m.Get("Source").Str),
			Target: m.Get("Destination").Str, ReadOnly: !m.Get("RW").Bool(),
		}
		c.Modes[asked.Target] = m.Get("Mode").Str
		switch asked.Type {
		case mount.TypeBind:
			asked.BindOptions = &mount.BindOptions{Propagation: mount.Propagation(m.Get("Propagation").Str)}
		case mount.TypeVolume:
			asked.VolumeOptions = &mount.VolumeOptions{NoCopy: true, Subpath: options[asked.Target].Get("Subpath").Str}
			if engine.IsID(asked.Source) {
				c.Anonymous = append(c.Anonymous, asked.Source)
			}
		}
		mounts = append(mounts, rawjson.Encode(asked))
	}
	host.Set("Mounts", rawjson.Array(mounts))
	if len(binds) < len(host.Get("Binds").Array()) {
		host.Set("Binds", rawjson.Array(binds))
	}
}

// joinNetworks puts the copy on exactly the networks that the original is on now.
func (c *Copy) joinNetworks(body, host *rawjson.Object, inspected gjson.Result) {
	mode := container.NetworkMode(host.Get("NetworkMode").Str)
	main := string(mode)
	if mode.IsDefault() || mode == "" {
		main = network.NetworkBridge
	}
	var endpoints rawjson.Object
	first := network.NetworkBridge
	for name, endpoint := range inspected.Get("NetworkSettings.Networks").ForEach {
		var aliases []string // Of short IDs, an engine resolves only the copy's own.
		if !engine.IsPredefinedNetwork(name.Str) {
			aliases = append(aliases, shortIDOf(inspected))
		}
		settings := rawjson.From(gjson.Parse(askedOf(endpoint, shortIDOf(inspected), aliases...)))
		// Once a container has run, an endpoint shows the address that it got, and not the one that was asked for.
		mac := endpoint.Get("MacAddress")
		if inspected.Get("State.Status").Str != container.StateCreated {
			mac = gjson.Result{}
		}
		if own := body.Get("MacAddress"); name.Str == main && own.Str != "" {
			mac = own
		}
		if mac.Str != "" {
			settings.Set("MacAddress", mac.Raw)
		}
		endpoints.Set(name.Str, settings.String())
		first = name.Str
	}
	body.Delete("MacAddress")
	if mode.IsUserDefined() && !endpoints.Get(main).Exists() { // The network that it has left may not be on the new node.
		main = first
		host.Set("NetworkMode", rawjson.Encode(main))
	}
	if !endpoints.Get(first).Exists() {
		c.Leave = main
		return
	}
	body.Set("NetworkingConfig", `{"EndpointsConfig":`+endpoints.String()+"}")
}

// KeepHostname gives the container the host name that an engine made up for its original, unless it has one or may not.
func (c *Container) KeepHostname(id string) {
	if mode := c.Host.NetworkMode; c.Hostname == "" && !mode.IsContainer() && !mode.IsHost() && !c.Host.UTSMode.IsHost() {
		c.document.Set("Hostname", rawjson.Encode(stringid.TruncateID(id)))
	}
}

func cleanTarget(target string) string { return path.Clean("/" + target) }
