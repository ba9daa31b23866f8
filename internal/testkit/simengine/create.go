package simengine

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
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

// A containerStore creates containers, changes their settings and describes them. The [runner] does the rest.
type containerStore struct {
	opts    *Options
	dialect *dialect
	clock   *clock
	events  *eventLog
	index   *containerIndex
	images  *imageStore
	volumes *volumeStore

	invented object // fields that are added to every description
}

func (s *containerStore) create(c *call) error {
	var (
		request container.CreateRequest
		whole   object
		parts   struct{ HostConfig object }
	)
	if err := cmp.Or(c.decode(&request), c.decode(&whole), c.decode(&parts)); err != nil {
		return err
	}
	ctr, err := s.add(c.query.Get("name"), request)
	if err != nil {
		return err
	}
	// Inspect shows these fields as the engine has completed them, and the others as they were sent.
	for _, key := range []string{"HostConfig", "NetworkingConfig", "Hostname", "Entrypoint", "Cmd", "Labels"} {
		delete(whole, key)
	}
	for _, key := range []string{"NetworkMode", "PidMode", "IpcMode", "Links", "RestartPolicy"} {
		delete(parts.HostConfig, key)
	}
	ctr.rawConfig, ctr.rawHost = whole, parts.HostConfig
	return c.reply(http.StatusCreated, container.CreateResponse{ID: ctr.id, Warnings: []string{}})
}

func (s *containerStore) add(name string, request container.CreateRequest) (*storedContainer, error) {
	if request.Config == nil {
		return nil, refuse(http.StatusBadRequest, "%s", s.dialect.emptyConfig)
	}
	ctr := &storedContainer{
		id:     newID(),
		config: request.Config,
		host:   cmp.Or(request.HostConfig, &container.HostConfig{}),
		state:  container.StateCreated,
	}
	name = cmp.Or(name, "sim_"+shortID(ctr.id))
	ctr.name = strings.TrimPrefix(name, "/")

	var err error
	if err = s.checkResources(ctr.host.Resources); err != nil {
		return nil, err
	}
	if ctr.image, err = s.images.find(ctr.config.Image); err != nil {
		return nil, err
	}
	if err = s.checkName(name); err != nil {
		return nil, err
	}
	if ctr.links, err = s.index.linksFor(ctr); err != nil {
		return nil, err
	}
	if ctr.mounts, err = s.volumes.mountsFor(ctr); err != nil {
		return nil, err
	}
	ctr.fillDefaults()
	ctr.host.PidMode, ctr.host.IpcMode = byFullID(s.index, ctr.host.PidMode), byFullID(s.index, ctr.host.IpcMode)
	mode := byFullID(s.index, cmp.Or(ctr.host.NetworkMode, network.NetworkDefault))
	if ctr.host.NetworkMode = mode; mode.IsDefault() {
		mode = network.NetworkBridge
	}
	if !s.dialect.engine20 { // which goes on showing "default"
		ctr.host.NetworkMode = mode
	}
	ctr.endpoints = endpointsFor(mode, request.NetworkingConfig)
	ctr.resetStdin()
	ctr.created = s.clock.tick()
	s.index.byID[ctr.id], s.index.byName[ctr.name] = ctr, ctr
	for _, l := range ctr.links {
		l.target.linkedBy = append(l.target.linkedBy, l)
	}
	s.events.emitContainer(ctr, events.ActionCreate, nil)
	return ctr, nil
}

func (ctr *storedContainer) fillDefaults() {
	ctr.config.Hostname = cmp.Or(ctr.config.Hostname, shortID(ctr.id))
	if len(ctr.command()) == 0 {
		ctr.config.Cmd = ctr.image.Config.Cmd
	}
	if slices.Equal(ctr.config.Entrypoint, []string{""}) { // This is how a request says that it wants none.
		ctr.config.Entrypoint = nil
	}
	labels := map[string]string{}
	maps.Copy(labels, ctr.image.Config.Labels)
	maps.Copy(labels, ctr.config.Labels)
	ctr.config.Labels = labels
}

func (s *containerStore) checkName(name string) error {
	bare := strings.TrimPrefix(name, "/")
	if !validName.MatchString(bare) {
		return refuse(http.StatusBadRequest, "Invalid container name (%s), only %s are allowed", name, namePattern)
	}
	if holder := s.index.byName[bare]; holder != nil {
		return refuse(http.StatusConflict, "Conflict. The container name %q is already in use by container %q. "+
			"You have to remove (or rename) that container to be able to reuse that name.", "/"+bare, holder.id)
	}
	return nil
}

func (s *containerStore) checkResources(r container.Resources) error {
	switch {
	case r.Memory != 0 && r.Memory < leastMemory:
		return refuse(http.StatusBadRequest, "Minimum memory limit allowed is 6MB")
	case r.NanoCPUs < 0 || r.NanoCPUs > int64(s.opts.CPUs)*1e9:
		return refuse(http.StatusBadRequest,
			"range of CPUs is from 0.01 to %[1]d.00, as there are only %[1]d CPUs available", s.opts.CPUs)
	}
	return nil
}

func (s *containerStore) rename(c *call, ctr *storedContainer) error {
	name := c.query.Get("name")
	switch strings.TrimPrefix(name, "/") {
	case "":
		return refuse(http.StatusBadRequest, "Neither old nor new names may be empty")
	case ctr.name:
		return refuse(http.StatusBadRequest, "Renaming a container with the same name as its current name")
	}
	if err := s.checkName(name); err != nil {
		return refuse(statusOf(err), "Error when allocating new name: %v", err)
	}
	old := ctr.name
	delete(s.index.byName, old)
	ctr.name = strings.TrimPrefix(name, "/")
	s.index.byName[ctr.name] = ctr
	s.events.emitContainer(ctr, events.ActionRename, attributes{"oldName": "/" + old})
	return c.replyEmpty(http.StatusNoContent)
}

func (s *containerStore) update(c *call, ctr *storedContainer) error {
	var (
		update  container.UpdateConfig
		changes object
	)
	if err := cmp.Or(c.decode(&update), c.decode(&changes), s.checkResources(update.Resources)); err != nil {
		return err
	}
	if ctr.host.AutoRemove && !update.RestartPolicy.IsNone() {
		return refuse(http.StatusConflict, "Cannot update container %s: "+
			"Restart policy cannot be updated because AutoRemove is enabled for the container", ctr.id)
	}
	if delete(changes, "RestartPolicy"); update.RestartPolicy.Name != "" { // it is replaced whole
		changes["RestartPolicy"] = encode(update.RestartPolicy)
	}
	// Clients send every field; one at its zero value is to stay as it is.
	for key, zero := range objectOf(container.UpdateConfig{}) {
		if string(changes[key]) == string(zero) {
			delete(changes, key)
		}
	}
	if err := json.Unmarshal(encode(changes), ctr.host); err != nil {
		return err
	}
	ctr.rawHost = object{}.with(ctr.rawHost).with(changes)
	s.events.emitContainer(ctr, events.ActionUpdate, nil)
	return c.reply(http.StatusOK, container.UpdateResponse{})
}
