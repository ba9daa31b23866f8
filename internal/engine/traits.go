package engine

import (
	"slices"
	"strings"
	"unique"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Shared is JSON that many engines have alike, and that is in memory once for them all. The zero value is empty.
type Shared struct{ handle unique.Handle[string] }

func share(text string) Shared { return Shared{unique.Make(text)} }

func (s Shared) String() string {
	if s == (Shared{}) {
		return ""
	}
	return s.handle.Value()
}

// traitsOf returns the fields of an answer to /info that can also be true of a cluster. The others name one engine,
// count what it has, or promise routes that a manager does not serve.
func traitsOf(info gjson.Result) Shared {
	traits := rawjson.From(info)
	traits.Delete("ID", "Name", "ServerVersion", "SystemTime", "SystemStatus", "Swarm", "ExperimentalBuild",
		"Containers", "ContainersRunning", "ContainersPaused", "ContainersStopped", "Images",
		"NCPU", "MemTotal", "GenericResources", "NFd", "NGoroutines", "NEventsListener")
	var warnings []string
	for _, warning := range info.Get("Warnings").Array() {
		if !strings.Contains(warning.Str, "API is accessible on") { // A client would take that to be about the manager.
			warnings = append(warnings, warning.Raw)
		}
	}
	if traits.Set("Warnings", "null"); len(warnings) > 0 {
		traits.Set("Warnings", rawjson.Array(warnings))
	}
	return share(traits.String())
}

// offered has the fields of /info that say what an engine can do. Placement finds a node for a create that asks for
// one of these things.
var offered = []string{
	"MemoryLimit", "SwapLimit", "CpuCfsPeriod", "CpuCfsQuota", "CPUShares", "CPUSet", "PidsLimit", "OomKillDisable",
	"IPv4Forwarding", "Runtimes", "Plugins", "DiscoveredDevices",
}

// MergeTraits returns the fields of /info that hold for a cluster of engines with the given traits: whatever they all
// say, and whatever any of them offers.
func MergeTraits(traits []Shared) (merged rawjson.Object) {
	documents := make([]gjson.Result, len(traits))
	for i, t := range traits {
		documents[i] = gjson.Parse(t.String())
	}
	keys, values := membersOf(documents)
	for _, key := range keys {
		if value := mergeValues(values[key], len(traits), slices.Contains(offered, key)); value != "" {
			merged.Set(key, value)
		}
	}
	return merged
}

// mergeValues returns what n documents have in common in one place, or with union what any has there. Values are
// those of the documents that have one. The result is empty if they contradict each other.
func mergeValues(values []gjson.Result, n int, union bool) string {
	if len(values) < n && !union {
		return ""
	}
	first := values[0]
	switch {
	case !slices.ContainsFunc(values, func(v gjson.Result) bool { return v.Raw != first.Raw }):
		return first.Raw
	case union && first.IsBool():
		return "true"
	case slices.ContainsFunc(values, gjson.Result.IsObject):
		var merged rawjson.Object
		keys, members := membersOf(values)
		for _, key := range keys {
			if value := mergeValues(members[key], n, union); value != "" {
				merged.Set(key, value)
			}
		}
		return merged.String()
	case slices.ContainsFunc(values, gjson.Result.IsArray):
		var elements []string
		counts := map[string]int{}
		for _, array := range values {
			for _, element := range array.Array() {
				if counts[element.Raw]++; union && counts[element.Raw] == 1 || !union && counts[element.Raw] == n {
					elements = append(elements, element.Raw)
				}
			}
		}
		return rawjson.Array(elements)
	}
	return ""
}

// membersOf returns the keys of the objects in the order in which they first appear, and the values that each has.
func membersOf(objects []gjson.Result) (keys []string, values map[string][]gjson.Result) {
	values = map[string][]gjson.Result{}
	for _, object := range objects {
		if !object.IsObject() {
			continue
		}
		for key, value := range object.ForEach {
			if values[key.Str] == nil {
				keys = append(keys, key.Str)
			}
			values[key.Str] = append(values[key.Str], value)
		}
	}
	return keys, values
}
