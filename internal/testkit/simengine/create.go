package simengine

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-units"
)

const (
	namePattern = `[a-zA-Z0-9][a-zA-Z0-9_.-]`
	leastMemory = 6 * units.MiB
)

var validName = regexp.MustCompile(`^` + namePattern + `+$`)

func (e *Engine) createContainer(c *call) error {
	var (
		request container.CreateRequest
		whole   object
		parts   struct{ HostConfig object }
	)
	if err := cmp.Or(c.decode(&request), c.decode(&whole), c.decode(&parts)); err != nil {
		return err
	}
	b, err := e.create(c.query.Get("name"), request)
	if err != nil {
		return err
	}
	// What the engine has filled in shows instead of what was sent.
	for _, key := range []string{"HostConfig", "NetworkingConfig", "Hostname", "Cmd", "Labels"} {
		delete(whole, key)
	}
	delete(parts.HostConfig, "NetworkMode")
	b.rawConfig, b.rawHost = whole, parts.HostConfig

	c.lost, e.faults.loseCreateAnswer = e.faults.loseCreateAnswer, false
	return c.reply(http.StatusCreated, container.CreateResponse{ID: b.id, Warnings: []string{}})
}

func (e *Engine) create(name string, request container.CreateRequest) (*box, error) {
	if request.Config == nil {
		return nil, refuse(http.StatusBadRequest, "config cannot be empty in order to create a container")
	}
	b := &box{
		id:     newID(),
		config: request.Config,
		host:   cmp.Or(request.HostConfig, &container.HostConfig{}),
		state:  container.StateCreated,
	}
	name = cmp.Or(name, "sim_"+shortID(b.id))
	b.name = strings.TrimPrefix(name, "/")

	var err error
	if err = e.checkResources(b.host.Resources); err != nil {
		return nil, err
	}
	if b.image, err = e.findImage(b.config.Image); err != nil {
		return nil, err
	}
	if err = cmp.Or(e.checkName(name), e.checkLinks(b.host.Links)); err != nil {
		return nil, err
	}
	if b.mounts, err = e.mountsFor(b); err != nil {
		return nil, err
	}
	b.fillDefaults()
	b.endpoints = endpointsFor(b.host.NetworkMode, request.NetworkingConfig)
	b.resetStdin()
	b.created = e.tick()
	e.containers[b.id], e.names[b.name] = b, b
	e.emitContainer(b, events.ActionCreate, nil)
	return b, nil
}

func (b *box) fillDefaults() {
	b.config.Hostname = cmp.Or(b.config.Hostname, shortID(b.id))
	if len(b.command()) == 0 {
		b.config.Cmd = b.image.Config.Cmd
	}
	labels := map[string]string{}
	maps.Copy(labels, b.image.Config.Labels)
	maps.Copy(labels, b.config.Labels)
	b.config.Labels = labels
	if b.host.NetworkMode == "" || b.host.NetworkMode.IsDefault() {
		b.host.NetworkMode = network.NetworkBridge
	}
}

func (e *Engine) checkName(name string) error {
	bare := strings.TrimPrefix(name, "/")
	if !validName.MatchString(bare) {
		return refuse(http.StatusBadRequest, "Invalid container name (%s), only %s are allowed", name, namePattern)
	}
	if holder := e.names[bare]; holder != nil {
		return refuse(http.StatusConflict, "Conflict. The container name %q is already in use by container %q. "+
			"You have to remove (or rename) that container to be able to reuse that name.", "/"+bare, holder.id)
	}
	return nil
}

func (e *Engine) checkResources(r container.Resources) error {
	switch {
	case r.Memory != 0 && r.Memory < leastMemory:
		return refuse(http.StatusBadRequest, "Minimum memory limit allowed is 6MB")
	case r.NanoCPUs < 0 || r.NanoCPUs > int64(e.opts.CPUs)*1e9:
		return refuse(http.StatusBadRequest,
			"range of CPUs is from 0.01 to %[1]d.00, as there are only %[1]d CPUs available", e.opts.CPUs)
	}
	return nil
}

func (e *Engine) checkLinks(links []string) error {
	for _, link := range links {
		name, _, _ := strings.Cut(link, ":")
		if _, err := e.findContainer(name); err != nil {
			return refuse(http.StatusBadRequest, "could not get container for %s: %v", name, err)
		}
	}
	return nil
}

func (e *Engine) renameContainer(c *call, b *box) error {
	name := c.query.Get("name")
	switch strings.TrimPrefix(name, "/") {
	case "":
		return refuse(http.StatusBadRequest, "Neither old nor new names may be empty")
	case b.name:
		return refuse(http.StatusBadRequest, "Renaming a container with the same name as its current name")
	}
	if err := e.checkName(name); err != nil {
		return refuse(statusOf(err), "Error when allocating new name: %v", err)
	}
	old := b.name
	delete(e.names, old)
	b.name = strings.TrimPrefix(name, "/")
	e.names[b.name] = b
	e.emitContainer(b, events.ActionRename, attributes{"oldName": "/" + old})
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) updateContainer(c *call, b *box) error {
	var (
		update  container.UpdateConfig
		changes object
	)
	if err := cmp.Or(c.decode(&update), c.decode(&changes), e.checkResources(update.Resources)); err != nil {
		return err
	}
	// Clients send every field; one at its zero value is to stay as it is.
	for key, zero := range objectOf(container.UpdateConfig{}) {
		if string(changes[key]) == string(zero) {
			delete(changes, key)
		}
	}
	if err := json.Unmarshal(encode(changes), b.host); err != nil {
		return err
	}
	b.rawHost = object{}.with(b.rawHost).with(changes)
	e.emitContainer(b, events.ActionUpdate, nil)
	return c.reply(http.StatusOK, container.UpdateResponse{})
}
