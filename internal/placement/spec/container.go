// Package spec reads a request to create a container, to find what it needs of a node and what it refers to. It
// also rewrites the request for the chosen engine. It changes only the keys that it must, so fields that Shoal
// does not know pass through, and it notes each change, so that clients can be shown what they asked for.
package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/present"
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
	changes  present.Changes
	rules    Rules
	// cpus is the number of CPUs that --cpu-shares stands for, if it does.
	cpus int64
}

// Receive reads the body of a client's create request. It drops the labels that only a manager gives, which the client
// has copied from another container.
func Receive(body []byte, rules Rules) (*Container, error) { return parse(body, rules, label.Added) }

// Parse reads a request that Shoal has written to make a container again. The container keeps its Swarm ID, and what
// its client first asked for.
func Parse(body []byte, rules Rules) (*Container, error) {
	return parse(body, rules, []string{label.Node, label.Image, label.Replaces, label.Passport})
}

func parse(body []byte, rules Rules, droppedLabels []string) (*Container, error) {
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
		return parse(foldTopLevel(document, request.HostConfig != nil), rules, droppedLabels)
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
	for _, key := range droppedLabels {
		delete(c.Labels, key)
	}
	c.changes = present.ReadChanges(c.Labels[label.Asked])
	delete(c.Labels, label.Asked)
	if c.Labels[label.SwarmID] == "" {
		c.Labels[label.SwarmID] = NewSwarmID()
	}
	c.readCPUShares()
	return c, cmp.Or(c.readDirectives(), c.readPlacement(), c.checkGPUs())
}

// Body encodes the request for an engine with the given number of CPUs.
func (c *Container) Body(engineCPUs int) string {
	if c.cpus > 0 {
		c = new(*c)
		c.changes = slices.Clip(c.changes)
		c.setHost("CpuShares", rawjson.Encode(sharesFor(c.cpus, engineCPUs)))
	}
	return c.Request()
}

// Request encodes the request with the changes that have been made so far, and with the label that lists them.
func (c *Container) Request() string {
	document, labels := c.document, c.Labels
	if len(c.changes) > 0 {
		labels = maps.Clone(labels)
		labels[label.Asked] = c.changes.String()
	}
	document.Set("Labels", rawjson.Strings(labels))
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
	for _, key := range label.Own {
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
