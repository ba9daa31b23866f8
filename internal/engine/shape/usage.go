package shape

import (
	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// DiskUsage is the answer to GET /system/df. From 1.52 each list is together with the totals that clients used to work
// out. The lists also stay where they were, unless the client asks for a verbose answer.
func DiskUsage(verbose bool) Kind {
	return Kind{{version: "1.52", up: func(report *rawjson.Object) {
		for _, kind := range usageKinds {
			list := report.Get(kind.list)
			if !list.IsArray() || verbose {
				report.Delete(kind.list)
			}
			if !list.IsArray() { // It was not asked for.
				continue
			}
			total := addUp(list, kind.measure)
			if kind.list == "Images" { // Images share layers, so their sizes do not add up.
				total.TotalSize = report.Get("LayersSize").Int()
			}
			usage := rawjson.From(gjson.Parse(rawjson.Encode(total)))
			if total.TotalCount > 0 {
				usage.Set("Items", list.Raw)
			}
			report.Set(kind.totals, usage.String())
		}
		if verbose || report.Get("LayersSize").Int() == 0 {
			report.Delete("LayersSize")
		}
	}}}
}

type totals struct {
	ActiveCount int64 `json:",omitempty"`
	Reclaimable int64 `json:",omitempty"`
	TotalCount  int64 `json:",omitempty"`
	TotalSize   int64 `json:",omitempty"`
}

// A measure says how large an item is, how much of that is its alone, and whether it is in use.
type measure func(item gjson.Result) (size, own int64, active bool)

var usageKinds = []struct {
	list, totals string
	measure      measure
}{
	{"Images", "ImageUsage", func(image gjson.Result) (int64, int64, bool) {
		size := image.Get("Size").Int()
		return size, size - image.Get("SharedSize").Int(), image.Get("Containers").Int() > 0
	}},
	{"Containers", "ContainerUsage", func(c gjson.Result) (int64, int64, bool) {
		size, state := c.Get("SizeRw").Int(), c.Get("State").Str
		return size, size, state == container.StateRunning || state == container.StatePaused ||
			state == container.StateRestarting
	}},
	{"Volumes", "VolumeUsage", func(volume gjson.Result) (int64, int64, bool) {
		size := volume.Get("UsageData.Size").Int()
		return size, size, volume.Get("UsageData.RefCount").Int() > 0
	}},
	{"BuildCache", "BuildCacheUsage", func(record gjson.Result) (size, own int64, active bool) {
		if size = record.Get("Size").Int(); !record.Get("Shared").Bool() {
			own = size
		}
		return size, own, record.Get("InUse").Bool()
	}},
}

func addUp(list gjson.Result, measure measure) (total totals) {
	for _, item := range list.ForEach {
		size, own, active := measure(item)
		total.TotalCount++
		total.TotalSize += max(size, 0) // An unknown size is -1.
		if active {
			total.ActiveCount++
		} else {
			total.Reclaimable += max(own, 0)
		}
	}
	return total
}
