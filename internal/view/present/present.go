// Package present turns an engine's documents into those that the cluster's clients see.
//
// It changes back what Shoal changed on the way to the engine, such as the image's name, the network mode and the IDs
// of moved networks. It also adds what one engine cannot know, such as the node and its address. It edits the JSON in
// place, so unknown fields pass through, and it does no I/O.
package present

import (
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Summary turns an engine's list entry into the part of the cluster's entry that changes only when the
// container does. The labels are the container's, and ip is its node's. The caller adds the fields Names,
// ImageID, State and Status each time that it lists the container.
func Summary(summary gjson.Result, labels map[string]string, ip netip.Addr) string {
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

// Node is the "Node" field of an inspect, in the shape that Classic Swarm gave it.
type Node struct {
	ID, IP, Addr, Name string
	Cpus               int
	Memory             int64
	Labels             map[string]string
}

// Inspect turns an engine's answer to a container inspect into the cluster's answer. The labels are the
// container's, and imageID is the ID by which clients know its image.
func Inspect(answer gjson.Result, labels map[string]string, imageID string, node Node) string {
	document := rawjson.From(answer)
	document.Set("Node", rawjson.Encode(node))
	document.Set("Image", rawjson.Encode(imageID))
	RestoreNetworkMode(&document, labels[label.NetworkMode])
	document.Edit("Config", func(config *rawjson.Object) {
		restoreImageName(config, labels[label.Image])
		config.Edit("Labels", func(shown *rawjson.Object) { shown.Set(label.Node, rawjson.Encode(node.Name)) })
	})
	ip, _ := netip.ParseAddr(node.IP) // zero for a node that has never been read
	for port, bindings := range document.Get("NetworkSettings").Get("Ports").ForEach {
		if bindings.IsArray() {
			document.Edit("NetworkSettings", func(settings *rawjson.Object) {
				settings.Edit("Ports", func(ports *rawjson.Object) {
					ports.Set(port.Str, reachable(bindings.Array(), "HostIp", ip))
				})
			})
		}
	}
	return document.String()
}

// restoreImageName shows the image that the client asked for, in place of the ID
// that the engine was given.
func restoreImageName(object *rawjson.Object, asked string) {
	if asked != "" && strings.HasPrefix(object.Get("Image").Str, "sha256:") {
		object.Set("Image", rawjson.Encode(asked))
	}
}

// RestoreNetworkMode shows, in a container's description, the network mode that the client asked
// for, in place of the ID that the engine was given.
func RestoreNetworkMode(description *rawjson.Object, asked string) {
	if asked != "" && engine.IsID(description.Get("HostConfig").Get("NetworkMode").Str) {
		description.Edit("HostConfig", func(host *rawjson.Object) { host.Set("NetworkMode", rawjson.Encode(asked)) })
	}
}

// reachable encodes port bindings with the node's IP in place of a wildcard, which a client would take for the
// manager's address. An engine lists a wildcard once for each IP family, and the twin of the family that the node's
// IP does not belong to is dropped.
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

// maxRemovedAliases is how many removed networks keep their alias. A network's last events may be read after the
// list that no longer has it.
const maxRemovedAliases = 64

// An Alias pairs the ID that a moved network has on its engine with the ID that clients know it by.
type Alias struct{ Local, Public string }

// NetworkIDs holds the aliases of one engine's networks. The zero value has none. Replace is safe for concurrent
// use, but only one goroutine at a time may call Update.
type NetworkIDs struct {
	aliases atomic.Pointer[[]Alias] // those of existing networks, and then of removed ones, latest first
}

func (n *NetworkIDs) get() []Alias {
	if aliases := n.aliases.Load(); aliases != nil {
		return *aliases
	}
	return nil
}

// Update takes the IDs of all the networks that the engine has now, and keeps the slice.
func (n *NetworkIDs) Update(listed []Alias) {
	// A local ID that is malformed could match a part of the JSON in which it is to be replaced.
	moved := slices.DeleteFunc(listed, func(a Alias) bool { return a.Public == a.Local || !engine.IsID(a.Local) })
	removed := slices.DeleteFunc(slices.Clone(n.get()), func(a Alias) bool { return slices.Contains(moved, a) })
	n.aliases.Store(new(append(moved, removed[:min(len(removed), maxRemovedAliases)]...)))
}

// Replace puts public IDs in place of local ones, wherever they occur in a document. Plain text replacement is safe,
// since nothing else has the same 64 random digits.
func (n *NetworkIDs) Replace(document string) string {
	for _, alias := range n.get() {
		document = strings.ReplaceAll(document, alias.Local, alias.Public)
	}
	return document
}
