// Package spec reads a request to create a container: what it needs of a node,
// and what it refers to. It writes the request back for the chosen engine with
// only Shoal's own keys changed.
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
	delete(c.Labels, label.Node)
	delete(c.Labels, label.Image)
	delete(c.Labels, label.Replaces)
	delete(c.Labels, label.NetworkMode)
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

// UseImageID has the engine make the container from an image's ID there, since
// it does not know the image by the name that was asked for.
func (c *Container) UseImageID(id string) {
	c.Labels[label.Image] = c.Image
	c.document.Set("Image", rawjson.Encode(id))
}

// Disown keeps the container from inheriting what Shoal noted of the one that
// its image was committed from.
func (c *Container) Disown(imageLabels map[string]string) {
	for _, key := range []string{
		label.Image, label.CPUs, label.Constraints, label.Affinities, label.Whitelists, label.Reschedule,
		label.Strategy, label.Spread, label.Group, label.Wait, label.Fence, label.Volumes, label.Replaces, label.Client, label.NetworkMode,
	} {
		if _, own := c.Labels[key]; !own && imageLabels[key] != "" {
			c.Labels[key] = ""
		}
	}
}

// CheckName returns a container's name without its optional slash, or an
// engine's complaint about it.
func CheckName(name string) (string, error) {
	if err := limit.Check("bytes in its name", len(name), limit.NameBytes); err != nil {
		return "", err
	}
	if !validName.MatchString(name) {
		return "", fault.Invalid("Invalid container name (%s), only %s are allowed", name, namePattern)
	}
	return strings.TrimPrefix(name, "/"), nil
}

// ownMark ends the Swarm IDs that Shoal gives out. Nothing else tells its containers
// from Classic Swarm's, whose CPU shares stand for CPUs.
const ownMark = "05ea10a1"

// NewSwarmID returns what identifies a container whichever node it is on.
func NewSwarmID() string { return engine.RandomID()[len(ownMark):] + ownMark }

func madeByClassic(labels map[string]string) bool {
	id := labels[label.SwarmID]
	return id != "" && !strings.HasSuffix(id, ownMark) && labels[label.CPUs] == ""
}

// Limits returns the request's limits.
func (c *Container) Limits() engine.Limits { return engine.LimitsOf(&c.Host) }
