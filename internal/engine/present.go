package engine

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// View is what a list entry shows that changes without its container changing.
type View struct {
	Now time.Time
	// ImageID returns the ID by which clients know a container's image.
	ImageID func(*Container) string
	// NodeNames puts /node/name before a container's plain names.
	NodeNames bool
}

// AppendSummary appends the container's list entry, as clients see it.
func (c *Container) AppendSummary(dst []byte, view View) []byte {
	status := "Host Down"
	if c.Engine.Healthy() {
		status = c.State.Describe(view.Now)
	}
	dst = append(dst, c.Summary[:len(c.Summary)-len("}")]...)
	dst = append(dst, `,"Names":[`...)
	if view.NodeNames {
		dst = append(gjson.AppendJSONString(dst, "/"+c.Engine.Name()+"/"+c.Name), ',')
	}
	dst = gjson.AppendJSONString(dst, "/"+c.Name)
	for _, name := range c.LinkNames {
		dst = gjson.AppendJSONString(append(dst, ','), "/"+name)
	}
	dst = gjson.AppendJSONString(append(dst, `],"ImageID":`...), view.ImageID(c))
	dst = gjson.AppendJSONString(append(dst, `,"State":`...), c.State.Status)
	dst = gjson.AppendJSONString(append(dst, `,"Status":`...), status)
	return append(dst, '}')
}

// Listed returns a field of the container's list entry by its path.
func (c *Container) Listed(path string) gjson.Result { return gjson.Get(c.Summary, path) }

func presentSummary(summary gjson.Result, labels map[string]string, ip netip.Addr) string {
	entry := rawjson.From(summary)
	entry.Delete("Names", "ImageID", "State", "Status")
	restoreImageName(&entry, labels[label.Image])
	RestoreNetworkMode(&entry, labels[label.NetworkMode])
	entry.Set("Labels", rawjson.Strings(labels))
	if ports := entry.Get("Ports").Array(); len(ports) > 0 {
		entry.Set("Ports", reachable(ports, "IP", ip))
	}
	return entry.String()
}

// restoreImageName shows the image that the client asked for, in place of the ID
// that the engine was given.
func restoreImageName(object *rawjson.Object, asked string) {
	if asked != "" && strings.HasPrefix(object.Get("Image").Str, "sha256:") {
		object.Set("Image", rawjson.Encode(asked))
	}
}

// PresentInspect turns the engine's answer to a container inspect into the
// cluster's: with the node, and with ports where they can be reached.
func (c *Container) PresentInspect(answer gjson.Result, view View) (string, error) {
	e := c.Engine
	if !answer.IsObject() {
		return "", e.noAnswer(errors.New("not a JSON object"))
	}
	document := rawjson.From(answer)
	status := e.Status()
	document.Set("Node", rawjson.Encode(struct {
		ID, IP, Addr, Name string
		Cpus               int
		Memory             int64
		Labels             map[string]string
	}{e.ID, status.IP.String(), status.Addr, status.Name, status.CPUs, status.Memory, status.Labels}))
	document.Set("Image", rawjson.Encode(view.ImageID(c)))
	RestoreNetworkMode(&document, c.Labels[label.NetworkMode])
	document.Edit("Config", func(config *rawjson.Object) {
		restoreImageName(config, c.Labels[label.Image])
		config.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.Node, rawjson.Encode(status.Name)) })
	})
	for port, bindings := range document.Get("NetworkSettings").Get("Ports").ForEach {
		if bindings.IsArray() {
			document.Edit("NetworkSettings", func(settings *rawjson.Object) {
				settings.Edit("Ports", func(ports *rawjson.Object) {
					ports.Set(port.Str, reachable(bindings.Array(), "HostIp", status.IP))
				})
			})
		}
	}
	return e.withPublicNetworkIDs(document.String()), nil
}

// reachable encodes port bindings with the node's IP in place of a wildcard,
// which a client would take for the manager's address. Engines bind each IP
// family apart; the twin of the other family is dropped.
func reachable(bindings []gjson.Result, ipKey string, node netip.Addr) string {
	wildcard := func(binding gjson.Result) (ours, other bool) {
		field := binding.Get(ipKey)
		ip, err := netip.ParseAddr(field.Str)
		if err != nil {
			return field.Exists() && field.Str == "" && ipKey == "HostIp", false
		}
		return ip.IsUnspecified() && ip.Is4() == node.Is4(), ip.IsUnspecified() && ip.Is4() != node.Is4()
	}
	hasTwin := func(binding gjson.Result) bool {
		return slices.ContainsFunc(bindings, func(twin gjson.Result) bool {
			ours, _ := wildcard(twin)
			return ours && twin.Get("PrivatePort").Raw == binding.Get("PrivatePort").Raw &&
				twin.Get("Type").Raw == binding.Get("Type").Raw
		})
	}
	var encoded []string
	for _, binding := range bindings {
		switch ours, other := wildcard(binding); {
		case ours:
			patched := rawjson.From(binding)
			patched.Set(ipKey, rawjson.Encode(node))
			encoded = append(encoded, patched.String())
		case !other || !hasTwin(binding):
			encoded = append(encoded, binding.Raw)
		}
	}
	return rawjson.Array(encoded)
}
