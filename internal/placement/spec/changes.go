package spec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// This file has the ways to change what a client has asked for. Each notes its change, which present then undoes.

// setHost gives a field of HostConfig an encoded value.
func (c *Container) setHost(key, value string) {
	c.document.Edit("HostConfig", func(host *rawjson.Object) {
		was := asShown(key, host.Get(key).Raw)
		c.changes = append(c.changes, present.Compare(was, asShown(key, value), "HostConfig", key)...)
		host.Set(key, value)
	})
}

// asShown returns the value of a field of HostConfig as an engine would show it, with the keys that a client has left
// out or spelled in another case.
func asShown(key, value string) gjson.Result {
	typed := reflect.New(hostFieldTypes[strings.ToLower(key)]).Interface()
	_ = json.Unmarshal([]byte(value), typed) // Without a value, the field stays zero.
	return gjson.Parse(rawjson.Encode(typed))
}

// hostFieldTypes is by the fields' names in lower case.
var hostFieldTypes = func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[container.HostConfig]()) {
		types[strings.ToLower(field.Name)] = field.Type
	}
	return types
}()

// editHostList calls edit for each object in one of HostConfig's arrays.
func (c *Container) editHostList(key string, edit func(i int, entry *rawjson.Object)) {
	var entries []string
	host := rawjson.From(c.document.GetObject("HostConfig"))
	for i, raw := range host.Get(key).Array() {
		entry := rawjson.From(raw)
		edit(i, &entry)
		entries = append(entries, entry.String())
	}
	c.setHost(key, rawjson.Array(entries))
}

// setLabel sets a label that a client may set too.
func (c *Container) setLabel(key, value string) {
	var asked gjson.Result
	if text, has := c.Labels[key]; has {
		asked = encoded(text)
	}
	c.changes = append(c.changes, present.Compare(asked, encoded(value), "Config", "Labels", key)...)
	c.Labels[key] = value
}

// takeFromEnv removes the entries of the environment that take accepts.
func (c *Container) takeFromEnv(take func(entry string) bool) {
	kept := make([]string, 0, len(c.Env))
	for i, entry := range c.Env {
		if take(entry) {
			c.changes = append(c.changes, present.Compare(encoded(entry), gjson.Result{}, "Config", "Env", strconv.Itoa(i))...)
		} else {
			kept = append(kept, entry)
		}
	}
	if len(kept) < len(c.Env) {
		c.Env = kept
		c.document.Set("Env", rawjson.Encode(kept))
	}
}

// noteIn adds changes to those that a stored request lists.
func noteIn(request *rawjson.Object, changes present.Changes) {
	if len(changes) == 0 {
		return
	}
	request.Edit("Labels", func(labels *rawjson.Object) {
		all := append(present.ReadChanges(labels.Get(label.Asked).Str), changes...)
		labels.Set(label.Asked, rawjson.Encode(all.String()))
	})
}

// lastingFields are the fields of HostConfig that a container keeps as they were sent when it is made again. It keeps
// its host ports in this way, and a name that was asked for as NODE/NAME does not hold it to that node.
var lastingFields = []string{"PortBindings", "Binds", "Mounts", "VolumesFrom", "NetworkMode"}

// splitChanges divides an inspected container's changes into those that hold on any node, and those that were made
// for its present one.
func splitChanges(changes present.Changes, inspected gjson.Result) (lasting, forNode present.Changes) {
	mode := container.NetworkMode(inspected.Get("HostConfig.NetworkMode").Str)
	modeIsForNode := engine.IsID(string(mode)) || mode.IsContainer()
	for _, change := range changes {
		switch field := change.At[min(1, len(change.At)-1)]; {
		case bytes.Equal(change.Asked, change.Sent): // A socket's path has been changed back in the whole inspect.
		case change.At[0] == "Config", slices.Contains(lastingFields, field) && (field != "NetworkMode" || !modeIsForNode):
			lasting = append(lasting, change)
		default:
			forNode = append(forNode, change)
		}
	}
	return lasting, forNode
}

func encoded(text string) gjson.Result { return gjson.Parse(rawjson.Encode(text)) }
