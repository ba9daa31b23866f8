// Package present turns an engine's documents into those that the cluster's clients see.
//
// It changes back what Shoal changed on the way to the engine, and all that a move changes. It also adds what one
// engine cannot know, such as the node, and which addresses work from where the client stands. It edits the JSON in
// place, so unknown fields pass through, and it does no I/O.
package present

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Summary turns an engine's list entry into the part of the cluster's entry that changes only when the
// container does. The labels are the container's, and ip is its node's. The caller adds the fields Id, Names,
// ImageID, State, Status and Health each time that it lists the container.
//
// An entry has no environment, so its labels go on showing the expressions that were taken from there.
func Summary(summary gjson.Result, labels map[string]string, ip netip.Addr) string {
	listed := labels[label.Asked]
	if !strings.Contains(listed, `"NetworkMode"`) && !strings.Contains(listed, `"Mounts"`) {
		listed = "" // An entry has no other field that changes, and most containers need not have them decoded.
	}
	entry := asAsked(summary, listed)
	entry.Delete("Id", "Names", "ImageID", "State", "Status", "Health")
	restoreImageName(&entry, labels[label.Image])
	entry.Set("Labels", rawjson.Strings(labels))
	HideLabels(&entry)
	if ports := entry.Get("Ports").Array(); len(ports) > 0 {
		entry.Set("Ports", reachable(ports, "IP", ip, func(gjson.Result) bool { return false }))
	}
	return entry.String()
}

// Node is the "Node" field of an inspect, in the shape that Classic Swarm gave it.
type Node struct {
	ID, IP, Addr, Name string
	Cpus               int
	Memory             int64
	Labels             map[string]string
	// GPUs are the devices that the container has there, which its request may have asked for only by number.
	GPUs []string `json:",omitempty"`
}

// Inspect turns an engine's answer to a container inspect into the cluster's answer. ImageID is the ID by which
// clients know the container's image.
func Inspect(answer gjson.Result, imageID string, node Node, sight Sight) string {
	labels := answer.Get("Config.Labels").Map()
	document := asAsked(answer, labels[label.Asked].Str)
	document.Set("Node", rawjson.Encode(node))
	document.Set("Image", rawjson.Encode(imageID))
	document.Edit("Config", func(config *rawjson.Object) {
		restoreImageName(config, labels[label.Image].Str)
		HideLabels(config)
		config.Edit("Labels", func(shown *rawjson.Object) { shown.Set(label.Node, rawjson.Encode(node.Name)) })
	})
	if document.Get("NetworkSettings").IsObject() {
		ip, _ := netip.ParseAddr(node.IP) // zero for a node that has never been read
		document.Edit("NetworkSettings", func(settings *rawjson.Object) { sight.editSettings(settings, ip) })
	}
	return document.String()
}

// WithoutLabels returns an inspect without some of its container's labels.
func WithoutLabels(answer gjson.Result, keys ...string) gjson.Result {
	labels := answer.Get("Config.Labels")
	if !slices.ContainsFunc(keys, func(key string) bool { return labels.Get(gjson.Escape(key)).Exists() }) {
		return answer
	}
	document := rawjson.From(answer)
	document.Edit("Config", func(config *rawjson.Object) {
		config.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(keys...) })
	})
	return gjson.Parse(document.String())
}

// HideLabels takes the labels that clients are not shown out of an object's field Labels. Among them are those that
// Shoal has made empty, so that they would not be inherited.
func HideLabels(object *rawjson.Object) {
	var hidden []string
	for key, value := range object.Get("Labels").ForEach {
		if IsHidden(key.Str, value.Str) {
			hidden = append(hidden, key.Str)
		}
	}
	if len(hidden) > 0 {
		object.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(hidden...) })
	}
}

// IsHidden reports whether a label of a container or an image is kept from clients.
func IsHidden(key, value string) bool {
	return slices.Contains(label.Hidden, key) || value == "" && slices.Contains(label.Own, key)
}

// asAsked undoes, in a list entry or an inspect, the changes that the container's label lists.
func asAsked(description gjson.Result, listed string) rawjson.Object {
	changes := ReadChanges(listed)
	document := rawjson.From(changes.Undo(withListedNetworkIDs(description)))
	for _, c := range changes {
		if len(c.At) == 4 && c.At[1] == "Mounts" && c.At[3] == "Source" {
			restoreMountedImage(&document, c)
		}
	}
	return document
}

// restoreMountedImage is for the field Mounts, in which an engine repeats the name of an image that is mounted.
func restoreMountedImage(description *rawjson.Object, source Change) {
	editMounts(description, func(m *rawjson.Object) {
		if m.Get("Type").Str == string(mount.TypeImage) && len(source.Asked) > 0 && m.Get("Name").Raw == string(source.Sent) {
			m.Set("Name", string(source.Asked))
		}
	})
}

func editMounts(description *rawjson.Object, edit func(*rawjson.Object)) {
	var mounts []string
	for _, listed := range description.Get("Mounts").Array() {
		m := rawjson.From(listed)
		edit(&m)
		mounts = append(mounts, m.String())
	}
	description.Set("Mounts", rawjson.Array(mounts))
}

// restoreImageName shows the image that the client asked for, in place of the ID
// that the engine was given.
func restoreImageName(object *rawjson.Object, asked string) {
	if asked != "" && strings.HasPrefix(object.Get("Image").Str, "sha256:") {
		object.Set("Image", rawjson.Encode(asked))
	}
}
