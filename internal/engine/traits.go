package engine

import (
	"slices"
	"strings"
	"unique"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/human"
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

// Traits are the fields of an engine's answer to /info that can also be true of a cluster. Each is shared by itself,
// since one that differs between all nodes, such as their labels, must not make the large ones differ too.
type Traits []struct{ key, value Shared }

// maxTraitsSize is ten times a real engine's answer to /info. One node must not make the cluster's grow without bound.
const maxTraitsSize = 256 << 10

// traitsOf leaves out the fields that name one engine, count what it has, or promise routes that a manager lacks.
func traitsOf(info gjson.Result) (traits Traits) {
	if len(info.Raw) > maxTraitsSize {
		return nil
	}
	kept := rawjson.From(info)
	kept.Delete("ID", "Name", "ServerVersion", "SystemTime", "SystemStatus", "Swarm", "ExperimentalBuild",
		"Containers", "ContainersRunning", "ContainersPaused", "ContainersStopped", "Images",
		"NCPU", "MemTotal", "GenericResources", "NFd", "NGoroutines", "NEventsListener")
	var warnings []string
	for _, warning := range info.Get("Warnings").Array() {
		if !strings.Contains(warning.Str, "API is accessible on") { // A client would take that to be about the manager.
			warnings = append(warnings, warning.Raw)
		}
	}
	if kept.Set("Warnings", "null"); len(warnings) > 0 {
		kept.Set("Warnings", rawjson.Array(warnings))
	}
	for key, value := range gjson.Parse(printable(gjson.Parse(kept.String()))).ForEach {
		traits = append(traits, struct{ key, value Shared }{share(key.Str), share(value.Raw)})
	}
	return traits
}

// printable encodes a value without the control characters in its strings and keys. The CLI prints those as they are,
// so a node could otherwise control the terminal. A runtime's status is a document of many lines, and is not printed.
// A repeated key is left out, since it would count as a second node's word.
func printable(value gjson.Result) string {
	var parts []string
	switch {
	case value.IsArray():
		for _, element := range value.ForEach {
			parts = append(parts, printable(element))
		}
		return rawjson.Array(parts)
	case value.IsObject():
		seen := map[string]bool{}
		for key, member := range value.ForEach {
			name := human.Printable(key.Str)
			if seen[name] {
				continue
			}
			if seen[name] = true; name != "status" || !member.IsObject() {
				member.Raw = printable(member)
			}
			parts = append(parts, printable(key)+":"+member.Raw)
		}
		return objectOf(parts)
	case human.Printable(value.Str) != value.Str:
		return rawjson.Encode(human.Printable(value.Str))
	}
	return value.Raw
}

func objectOf(members []string) string { return "{" + strings.Join(members, ",") + "}" }

// offered has the fields of /info that say what an engine can do. Placement finds a node for a create that asks for
// one of these things.
var offered = []string{
	"MemoryLimit", "SwapLimit", "CpuCfsPeriod", "CpuCfsQuota", "CPUShares", "CPUSet", "PidsLimit", "OomKillDisable",
	"IPv4Forwarding", "Runtimes", "Plugins", "DiscoveredDevices",
}

// MergeTraits returns the fields of /info that hold for a cluster of engines with the given traits: whatever they all
// say, and whatever any of them offers.
func MergeTraits(engines []Traits) rawjson.Object {
	type field struct {
		key     string
		engines int // that have it
		last    Shared
		values  []gjson.Result // each once
	}
	var fields []*field
	byKey, seen := map[Shared]*field{}, map[[2]Shared]bool{}
	for _, traits := range engines {
		for _, t := range traits {
			f := byKey[t.key]
			if f == nil {
				f = &field{key: t.key.String()}
				byKey[t.key], fields = f, append(fields, f)
			}
			if pair := [2]Shared{t.key, t.value}; t.value != f.last && !seen[pair] {
				seen[pair], f.values = true, append(f.values, gjson.Parse(t.value.String()))
			}
			f.engines, f.last = f.engines+1, t.value
		}
	}
	var merged []string
	for _, f := range fields {
		union := slices.Contains(offered, f.key)
		if value := mergeValues(f.values, len(f.values), union); value != "" && (union || f.engines == len(engines)) {
			merged = append(merged, rawjson.Encode(f.key)+":"+value)
		}
	}
	return rawjson.From(gjson.Parse(objectOf(merged)))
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
		var merged []string
		keys, members := membersOf(values)
		for _, key := range keys {
			if value := mergeValues(members[key], n, union); value != "" {
				merged = append(merged, rawjson.Encode(key)+":"+value)
			}
		}
		return objectOf(merged)
	case slices.ContainsFunc(values, gjson.Result.IsArray):
		var elements []string
		counts := map[string]int{} // of the arrays in a row, from the first on, that have an element
		for i, array := range values {
			for _, element := range array.Array() {
				if union && counts[element.Raw] == 0 || !union && counts[element.Raw] == i {
					if counts[element.Raw]++; union || i == n-1 {
						elements = append(elements, element.Raw)
					}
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
