package spec

import (
	"reflect"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// createRequest is the body of a create as older engines decode it. They also accept the fields of a HostConfig at
// the top level, where the first clients put them. Newer engines ignore those.
type createRequest struct {
	container.CreateRequest
	*TopLevel
	Cpuset string // the first name of CpusetCpus
}

// TopLevel is exported only because encoding/json cannot fill in an embedded field that is not.
type TopLevel = container.HostConfig

// mergedKeys are those that an older engine reads at the top level beside a HostConfig.
var mergedKeys = []string{"Memory", "MemorySwap", "CpuShares", "CpusetCpus", "VolumeDriver"}

// foldTopLevel moves the top-level fields that an older engine would read into HostConfig, and drops the others.
// Every engine then applies the same limits that Shoal reserves.
func foldTopLevel(document rawjson.Object, hasHostConfig bool) []byte {
	top := document
	document.Edit("HostConfig", func(host *rawjson.Object) {
		fill := func(key string, value gjson.Result) {
			if own := host.Get(key).String(); value.Exists() && (own == "" || own == "0") {
				host.Set(key, value.Raw)
			}
		}
		for _, key := range hostConfigKeys {
			if !hasHostConfig || slices.Contains(mergedKeys, key) {
				fill(key, top.Get(key))
			}
		}
		fill("CpusetCpus", top.Get("Cpuset"))
	})
	document.Delete(hostConfigKeys...)
	document.Delete("Cpuset")
	return []byte(document.String())
}

var hostConfigKeys = func() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[container.HostConfig]()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			keys = append(keys, key)
		} else if !field.Anonymous {
			keys = append(keys, field.Name)
		}
	}
	return keys
}()
