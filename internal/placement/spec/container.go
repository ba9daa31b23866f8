// Package spec reads a request to create a container, to find what it needs of a node and what it refers to. It
// also rewrites the request for the chosen engine. It changes only the keys that it must, so fields that Shoal
// does not know pass through.
package spec

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const namePattern = `[a-zA-Z0-9][a-zA-Z0-9_.-]`

var validName = regexp.MustCompile(`^/?` + namePattern + `+$`)

// Container is a request to create a container.
type Container struct {
	// The request, decoded for reading. Only changes to Labels reach the engine.
	container.Config
	Host      container.HostConfig
	Endpoints map[string]*network.EndpointSettings

	Directives
	Placement Placement

	document rawjson.Object
	rules    Rules
	// cpus is the number of CPUs that --cpu-shares stands for, if it does.
	cpus int64
}

// Parse reads the body of a create request.
func Parse(body []byte, rules Rules) (*Container, error) {
	var request createRequest
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, fault.Invalid("invalid JSON: %v", err)
	}
	document, err := rawjson.Parse(body)
	if err != nil || request.Config == nil {
		return nil, fault.Invalid("config cannot be empty in order to create a container")
	}
	if request.Image == "" {
		return nil, fault.Invalid("no image specified")
	}
	if request.TopLevel != nil || request.Cpuset != "" {
		return Parse(foldTopLevel(document, request.HostConfig != nil), rules)
	}

	c := &Container{Config: *request.Config, document: document, rules: rules}
	if request.HostConfig != nil {
		c.Host = *request.HostConfig
	}
	if request.NetworkingConfig != nil {
		c.Endpoints = request.NetworkingConfig.EndpointsConfig
	}
	if c.Labels == nil {
		c.Labels = map[string]string{}
	}
	// These can only have been copied from another container's inspect.
	for _, key := range []string{
		label.Node, label.Image, label.Replaces, label.NetworkMode, label.Passport, label.DeviceRequests,
	} {
		delete(c.Labels, key)
	}
	if c.Labels[label.SwarmID] == "" {
		c.Labels[label.SwarmID] = NewSwarmID()
	}
	c.readCPUShares()
	return c, cmp.Or(c.readDirectives(), c.readPlacement(), c.checkGPUs())
}

// Body encodes the request for an engine with the given number of CPUs.
func (c *Container) Body(engineCPUs int) string {
	document := c.document
	document.Set("Labels", rawjson.Strings(c.Labels))
	if c.cpus > 0 {
		document.Edit("HostConfig", func(host *rawjson.Object) {
			host.Set("CpuShares", rawjson.Encode(sharesFor(c.cpus, engineCPUs)))
		})
	}
	return document.String()
}

// LimitsVaryByNode reports whether Body gives an engine other limits than those in Host.
func (c *Container) LimitsVaryByNode() bool { return c.cpus != 0 }

// UseImageID makes the engine create the container from an image ID. It is for an engine that does not know the
// image by the requested name.
func (c *Container) UseImageID(id string) {
	c.Labels[label.Image] = c.Image
	c.document.Set("Image", rawjson.Encode(id))
}

// BlankImageLabels keeps the container from inheriting Shoal's labels from its image. An image has them if it was
// committed from a container of the cluster.
func (c *Container) BlankImageLabels(imageLabels map[string]string) {
	for _, key := range []string{
		label.Image, label.CPUs, label.Constraints, label.Affinities, label.Whitelists, label.Reschedule,
		label.Strategy, label.Spread, label.Group, label.Wait, label.Fence, label.Volumes, label.Replaces,
		label.Client, label.NetworkMode, label.Passport, label.DeviceRequests, label.Socket,
	} {
		if _, own := c.Labels[key]; !own && imageLabels[key] != "" {
			c.Labels[key] = ""
		}
	}
}

// CheckName returns a container's name without its optional slash. For an invalid name, it returns the error that
// an engine would.
func CheckName(name string) (string, error) {
	if err := limit.Check("bytes in its name", len(name), limit.NameBytes); err != nil {
		return "", err
	}
	if !validName.MatchString(name) {
		return "", fault.Invalid("Invalid container name (%s), only %s are allowed", name, namePattern)
	}
	return strings.TrimPrefix(name, "/"), nil
}

// ownMark is the suffix of the Swarm IDs that Shoal generates. Nothing else distinguishes its containers from
// those of Classic Swarm, whose CPU shares stand for CPUs.
const ownMark = "05ea10a1"

// NewSwarmID returns an ID that a container keeps when it moves to another node.
func NewSwarmID() string { return engine.RandomID()[len(ownMark):] + ownMark }

func madeByClassic(labels map[string]string) bool {
	id := labels[label.SwarmID]
	return id != "" && !strings.HasSuffix(id, ownMark) && labels[label.CPUs] == ""
}

// Limits returns the request's limits.
func (c *Container) Limits() engine.Limits { return engine.LimitsOf(&c.Host) }

func (c *Container) setHost(key, value string) {
	c.document.Edit("HostConfig", func(host *rawjson.Object) { host.Set(key, value) })
}

// editHostList calls edit for each object in one of HostConfig's arrays.
func (c *Container) editHostList(key string, edit func(i int, entry *rawjson.Object)) {
	c.document.Edit("HostConfig", func(host *rawjson.Object) {
		var entries []string
		for i, raw := range host.Get(key).Array() {
			entry := rawjson.From(raw)
			edit(i, &entry)
			entries = append(entries, entry.String())
		}
		host.Set(key, rawjson.Array(entries))
	})
}
