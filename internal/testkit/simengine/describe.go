package simengine

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/go-connections/nat"
	"github.com/docker/go-units"
)

// Every container has the same process ID.
const mainPID = 4242

func (s *containerStore) list(c *call) error {
	args, err := c.filters("id", "name", "label", "status")
	if err != nil {
		return err
	}
	all := c.flag("all") || args.Contains("status")
	list := []json.RawMessage{}
	for _, ctr := range s.candidates(args) {
		if (all || ctr.running()) && args.ExactMatch("status", ctr.state) &&
			args.MatchKVList("label", ctr.config.Labels) &&
			(args.Match("name", ctr.name) || args.Match("name", "/"+ctr.name)) {
			list = append(list, s.listEntry(ctr, c.flag("size")))
		}
	}
	return c.reply(http.StatusOK, list)
}

// candidates applies the id filter, in which an ambiguous prefix matches nothing.
func (s *containerStore) candidates(args filters.Args) []*storedContainer {
	if !args.Contains("id") {
		return s.index.newestFirst()
	}
	var found []*storedContainer
	for _, prefix := range args.Get("id") {
		if matches := s.index.withIDPrefix(prefix); len(matches) == 1 {
			found = append(found, matches[0])
		}
	}
	slices.SortFunc(found, newerFirst)
	return slices.Compact(found)
}

func (s *containerStore) listEntry(ctr *storedContainer, withSize bool) json.RawMessage {
	entry := container.Summary{
		ID:              ctr.id,
		Names:           ctr.names(),
		Image:           ctr.config.Image,
		ImageID:         ctr.image.id,
		Command:         strings.Join(ctr.command(), " "),
		Created:         ctr.created.Unix(),
		Ports:           listedPorts(ctr.ports),
		Labels:          ctr.config.Labels,
		State:           ctr.state,
		Status:          ctr.status(),
		NetworkSettings: &container.NetworkSettingsSummary{Networks: ctr.endpoints},
		Mounts:          ctr.listedMounts(),
	}
	entry.HostConfig.NetworkMode = string(ctr.host.NetworkMode)
	if current, _ := s.images.find(entry.Image); current != ctr.image {
		entry.Image = ctr.image.id
	}
	if withSize {
		entry.SizeRw = ctr.writtenBytes()
		entry.SizeRootFs = entry.SizeRw + s.opts.ImageSize
	}
	return overlay(entry, s.invented)
}

func listedPorts(ports nat.PortMap) []container.Port {
	listed := []container.Port{}
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		entry := container.Port{PrivatePort: uint16(port.Int()), Type: port.Proto()}
		if len(ports[port]) == 0 {
			listed = append(listed, entry)
		}
		for _, binding := range ports[port] {
			public, _ := strconv.ParseUint(binding.HostPort, 10, 16)
			entry.IP, entry.PublicPort = binding.HostIP, uint16(public)
			listed = append(listed, entry)
		}
	}
	return listed
}

// status is the STATUS column of docker ps.
func (ctr *storedContainer) status() string {
	up := "Up " + units.HumanDuration(time.Since(ctr.started))
	switch {
	case ctr.state == container.StateCreated:
		return "Created"
	case ctr.state == container.StateExited:
		return fmt.Sprintf("Exited (%d) %s ago", ctr.exitCode, units.HumanDuration(time.Since(ctr.finished)))
	case ctr.state == container.StatePaused:
		return up + " (Paused)"
	case ctr.health == container.Starting:
		return up + " (health: starting)"
	case ctr.health != "":
		return up + " (" + ctr.health + ")"
	default:
		return up
	}
}

func (s *containerStore) inspect(c *call, ctr *storedContainer) error {
	command := ctr.command()
	base := &container.ContainerJSONBase{
		ID:       ctr.id,
		Name:     "/" + ctr.name,
		Created:  ctr.created.Format(time.RFC3339Nano),
		Path:     command[0],
		Args:     command[1:],
		State:    ctr.inspectState(),
		Image:    ctr.image.id,
		Driver:   storageDriver,
		Platform: s.opts.OS,
	}
	if c.flag("size") {
		base.SizeRw = new(ctr.writtenBytes())
		base.SizeRootFs = new(*base.SizeRw + s.opts.ImageSize)
	}
	settings := &container.NetworkSettings{Networks: ctr.endpoints}
	settings.Ports = nat.PortMap{}
	maps.Copy(settings.Ports, ctr.ports)
	host := *ctr.host
	host.Links = ctr.listedLinks()

	answer := struct {
		container.InspectResponse
		Config, HostConfig json.RawMessage
	}{
		container.InspectResponse{ContainerJSONBase: base, Mounts: ctr.listedMounts(), NetworkSettings: settings},
		overlay(ctr.config, ctr.rawConfig),
		overlay(host, ctr.rawHost),
	}
	return c.replyBytes(http.StatusOK, jsonType, overlay(answer, s.invented))
}

func (ctr *storedContainer) inspectState() *container.State {
	state := &container.State{
		Status:     ctr.state,
		Running:    ctr.running(),
		Paused:     ctr.state == container.StatePaused,
		ExitCode:   ctr.exitCode,
		Error:      ctr.startError,
		StartedAt:  ctr.started.Format(time.RFC3339Nano),
		FinishedAt: ctr.finished.Format(time.RFC3339Nano),
	}
	if ctr.running() {
		state.Pid = mainPID
	}
	if ctr.health != "" {
		state.Health = &container.Health{Status: ctr.health}
	}
	return state
}
