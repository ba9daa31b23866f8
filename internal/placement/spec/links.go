package spec

import (
	"encoding/json"
	"path"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// KeepLinks leaves a copy only the links that have a target, which exists reports by its name OWNER/ALIAS. An inspect
// goes on showing a link to a container that was removed, and a create would refuse it or link to a namesake.
func (c *Copy) KeepLinks(inspected gjson.Result, exists func(name string) bool) {
	shown := inspected.Get("HostConfig.Links")
	var kept []string
	for _, link := range shown.Array() {
		if target, name, _ := strings.Cut(link.Str, ":/"); exists(name) {
			kept = append(kept, strings.TrimPrefix(target, "/")+":"+path.Base(name))
		}
	}
	if len(kept) == len(shown.Array()) {
		return
	}
	request := rawjson.From(gjson.ParseBytes(c.Request))
	request.Edit("HostConfig", func(host *rawjson.Object) { host.Set("Links", rawjson.Encode(kept)) })
	if c.Request = []byte(request.String()); c.Host == nil {
		c.Host = map[string]json.RawMessage{}
	}
	c.Host["Links"] = json.RawMessage(shown.Raw)
}
