package spec

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// FromInspect returns the body of a create request for a container like the inspected one, on any node. It leaves
// out what the engine chose by itself. Cpus is the number of CPUs that the container's shares stand for, or zero.
func FromInspect(inspected gjson.Result, cpus int64) []byte {
	body, host := settingsOf(inspected, cpus)
	body.Set("HostConfig", host.String())
	request := body.String()
	for name, endpoint := range inspected.Get("NetworkSettings.Networks").ForEach {
		if !engine.IsPredefinedNetwork(name.Str) {
			request = WithEndpoint(request, name.Str, askedOf(endpoint, shortIDOf(inspected)))
		}
	}
	return []byte(request)
}

// settingsOf returns the Config and the HostConfig that would make a container like the inspected one.
func settingsOf(inspected gjson.Result, cpus int64) (body, host rawjson.Object) {
	labels := inspected.Get("Config.Labels").Map()
	lasting, forNode := splitChanges(present.ReadChanges(labels[label.Asked].Str), inspected)
	inspected = forNode.Undo(inspected)
	body, host = rawjson.From(inspected.Get("Config")), rawjson.From(inspected.Get("HostConfig"))
	if labels[label.Asked].Exists() {
		body.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.Asked, rawjson.Encode(lasting.String())) })
	}
	if asked := labels[label.Image]; asked.Str != "" {
		body.Set("Image", asked.Raw)
	}
	if cpus > 0 {
		host.Set("CpuShares", rawjson.Encode(cpus))
		count := rawjson.Encode(strconv.FormatInt(cpus, 10))
		body.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.CPUs, count) })
	}
	mode := container.NetworkMode(host.Get("NetworkMode").Str)
	if body.Get("Hostname").Str == shortIDOf(inspected) || mode.IsContainer() || mode.IsHost() {
		body.Delete("Hostname")
	}
	if mode.IsContainer() {
		body.Delete("ExposedPorts") // They come from the image, and an engine refuses a request for them.
	}
	var links []string
	for _, link := range host.Get("Links").Array() { // each is /TARGET:/OWNER/ALIAS
		target, alias, _ := strings.Cut(link.Str, ":")
		links = append(links, strings.TrimPrefix(target, "/")+":"+path.Base(alias))
	}
	host.Set("Links", rawjson.Encode(links))
	return body, host
}

func shortIDOf(inspected gjson.Result) string { return fmt.Sprintf("%.12s", inspected.Get("Id").Str) }

// askedOf returns the settings of an endpoint that its user chose.
func askedOf(endpoint gjson.Result, shortID string, moreAliases ...string) string {
	var aliases []string
	for _, alias := range endpoint.Get("Aliases").Array() {
		if alias.Str != shortID { // older engines add that one
			aliases = append(aliases, alias.Str)
		}
	}
	settings := rawjson.From(endpoint.Get("{IPAMConfig,Links,DriverOpts,GwPriority}"))
	settings.Set("Aliases", rawjson.Encode(append(aliases, moreAliases...)))
	return settings.String()
}
