package spec

import (
	"reflect"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// createRequest is a create's body as older engines decode it. They also take the fields of a
// HostConfig at the top level, where the first clients put them, and newer ones ignore those.
type createRequest struct {
	container.CreateRequest
	*TopLevel
	Cpuset string // the first name of CpusetCpus
}

// TopLevel is exported only because encoding/json cannot fill in an embedded field that is not.
type TopLevel = container.HostConfig

// mergedKeys are those that an older engine reads at the top level beside a HostConfig.
var mergedKeys = []string{"Memory", "MemorySwap", "CpuShares", "CpusetCpus", "VolumeDriver"}

// foldTopLevel moves the fields that an older engine would read at the top level into
// HostConfig, and drops those that it would not. All engines then read what Shoal counts.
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
