package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// OnNodeFailure is the policy that has a container rescheduled.
const OnNodeFailure = "on-node-failure"

// Reschedulable reports whether the container asks to be made elsewhere if its node fails.
func (c *Container) Reschedulable() bool { return slices.Contains(c.Reschedule, OnNodeFailure) }

// Fenced reports whether the container must never run in two places.
func (c *Container) Fenced() bool { return c.Labels[label.Fence] == "true" }

func (c *Container) checkReschedulePolicy() error {
	switch policies := slices.Compact(slices.Clone(c.Reschedule)); {
	case len(policies) > 1:
		return fault.Invalid("too many reschedule policies: %s", strings.Join(policies, ", "))
	case len(policies) == 1 && policies[0] != "off" && policies[0] != OnNodeFailure:
		return fault.Invalid("invalid reschedule policy: %s (use off or %s)", policies[0], OnNodeFailure)
	case c.Reschedulable() && c.Host.AutoRemove:
		return fault.Invalid("conflicting options: --rm and reschedule:%s; a container that a failure stops would be removed, not moved", OnNodeFailure)
	}
	if volumes := c.Labels[label.Volumes]; volumes != "" && volumes != label.Disposable {
		return fault.Invalid("label %s can only be %s, not %q", label.Volumes, label.Disposable, volumes)
	}
	return c.readFence()
}

func (c *Container) readFence() error {
	text := c.Labels[label.Fence]
	if text == "" {
		return nil
	}
	fenced, err := strconv.ParseBool(text)
	switch {
	case err != nil:
		return fault.Invalid("label %s must be true or false, not %q", label.Fence, text)
	case fenced && !c.Reschedulable():
		return fault.Invalid("label %s is for a container with reschedule:%s: any other is never in two places", label.Fence, OnNodeFailure)
	case fenced && !c.Host.RestartPolicy.IsNone():
		return ErrFencedRestart
	}
	c.Labels[label.Fence] = strconv.FormatBool(fenced) // the one spelling that agents look for
	return nil
}

// ErrFencedRestart refuses a restart policy for a fenced container.
var ErrFencedRestart = fault.Invalid("conflicting options: --restart and label %s; the engine would start the container without a lease", label.Fence)

// Request encodes the container as it was asked for, for no engine in particular.
func (c *Container) Request() string {
	document := c.document
	document.Set("Labels", rawjson.Encode(c.Labels))
	return document.String()
}

// Succeed makes this the request for the replacement of a container, from the very image
// that had, which nodes know by imageID.
func (c *Container) Succeed(containerID, imageID string) {
	c.Labels[label.Replaces] = containerID
	c.UseImageID(imageID)
}

// updatable has the keys that an engine heeds in an update, which may carry any of a HostConfig's.
var updatable = []string{
	"blkioweight", "cpuperiod", "cpuquota", "cpurealtimeperiod", "cpurealtimeruntime", "cpushares", "cpusetcpus", "cpusetmems",
	"memory", "memoryreservation", "memoryswap", "nanocpus", "pidslimit", "restartpolicy",
}

// WithUpdate returns a request with the changes of a `docker update`, where a zero
// changes nothing, but for lifting the limit on processes.
func WithUpdate(request string, update []byte) string {
	document := rawjson.From(gjson.Parse(request))
	document.Edit("HostConfig", func(host *rawjson.Object) {
		for key, value := range gjson.ParseBytes(update).ForEach {
			name := strings.ToLower(key.Str)
			zero := value.Raw == "0" && name != "pidslimit"
			unset := zero || value.String() == "" || value.IsObject() && value.Get("Name").Str == ""
			if !unset && slices.Contains(updatable, name) {
				host.Set(key.Str, value.Raw)
			}
		}
	})
	return document.String()
}

// WithEndpoint returns a request that joins a network with the given settings, or leaves it
// if they are empty.
func WithEndpoint(request, name, settings string) string {
	document := rawjson.From(gjson.Parse(request))
	mode := container.NetworkMode(document.GetObject("HostConfig").Get("NetworkMode").Str)
	onBridge := mode == "" || mode.IsDefault() || mode == network.NetworkBridge
	document.Edit("NetworkingConfig", func(config *rawjson.Object) {
		config.Edit("EndpointsConfig", func(endpoints *rawjson.Object) {
			if onBridge { // it may be implied, which it is not beside others, or go by another name
				own := cmp.Or(endpoints.Get(network.NetworkBridge).Raw, endpoints.Get(network.NetworkDefault).Raw, "{}")
				endpoints.Delete(network.NetworkDefault)
				endpoints.Set(network.NetworkBridge, own)
				mode = network.NetworkBridge
			}
			if endpoints.Delete(name); settings != "" {
				endpoints.Delete(network.NetworkNone)
				endpoints.Set(name, settings)
			}
		})
	})
	if mode.IsNone() || settings == "" && string(mode) == name {
		mode = network.NetworkNone
		for remaining := range document.Get("NetworkingConfig").Get("EndpointsConfig").ForEach {
			mode = container.NetworkMode(remaining.Str)
		}
	}
	document.Edit("HostConfig", func(host *rawjson.Object) { host.Set("NetworkMode", rawjson.Encode(mode)) })
	return document.String()
}
