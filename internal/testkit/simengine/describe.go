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

// Every container has the same size and process ID.
const (
	writableSize = 4096
	mainPID      = 4242
)

func (e *Engine) listContainers(c *call) error {
	args, err := c.filters("id", "name", "label", "status")
	if err != nil {
		return err
	}
	all := c.flag("all") || args.Contains("status")
	list := []json.RawMessage{}
	for _, b := range e.candidates(args) {
		if (all || b.running()) && args.ExactMatch("status", b.state) && args.MatchKVList("label", b.config.Labels) &&
			(args.Match("name", b.name) || args.Match("name", "/"+b.name)) {
			list = append(list, e.listEntry(b, c.flag("size")))
		}
	}
	return c.reply(http.StatusOK, list)
}

// candidates applies the id filter, in which an ambiguous prefix matches nothing.
func (e *Engine) candidates(args filters.Args) []*box {
	if !args.Contains("id") {
		return e.newestFirst()
	}
	var found []*box
	for _, prefix := range args.Get("id") {
		if matches := e.withIDPrefix(prefix); len(matches) == 1 {
			found = append(found, matches[0])
		}
	}
	slices.SortFunc(found, newerFirst)
	return slices.Compact(found)
}

func (e *Engine) listEntry(b *box, withSize bool) json.RawMessage {
	entry := container.Summary{
		ID:              b.id,
		Names:           []string{"/" + b.name},
		Image:           b.config.Image,
		ImageID:         b.image.id,
		Command:         strings.Join(b.command(), " "),
		Created:         b.created.Unix(),
		Ports:           listedPorts(b.ports),
		Labels:          b.config.Labels,
		State:           b.state,
		Status:          b.status(),
		NetworkSettings: &container.NetworkSettingsSummary{Networks: b.endpoints},
		Mounts:          orEmpty(b.mounts),
	}
	entry.HostConfig.NetworkMode = string(b.host.NetworkMode)
	if current, _ := e.findImage(entry.Image); current != b.image {
		entry.Image = b.image.id
	}
	if withSize {
		entry.SizeRw, entry.SizeRootFs = writableSize, writableSize+e.opts.ImageSize
	}
	return overlay(entry, e.faults.invented)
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
func (b *box) status() string {
	up := "Up " + units.HumanDuration(time.Since(b.started))
	switch {
	case b.state == container.StateCreated:
		return "Created"
	case b.state == container.StateExited:
		return fmt.Sprintf("Exited (%d) %s ago", b.exitCode, units.HumanDuration(time.Since(b.finished)))
	case b.state == container.StatePaused:
		return up + " (Paused)"
	case b.health == container.Starting:
		return up + " (health: starting)"
	case b.health != "":
		return up + " (" + b.health + ")"
	default:
		return up
	}
}

func (e *Engine) inspectContainer(c *call, b *box) error {
	command := b.command()
	base := &container.ContainerJSONBase{
		ID:       b.id,
		Name:     "/" + b.name,
		Created:  b.created.Format(time.RFC3339Nano),
		Path:     command[0],
		Args:     command[1:],
		State:    b.inspectState(),
		Image:    b.image.id,
		Driver:   storageDriver,
		Platform: e.opts.OS,
	}
	if c.flag("size") {
		base.SizeRw, base.SizeRootFs = new(int64(writableSize)), new(writableSize+e.opts.ImageSize)
	}
	settings := &container.NetworkSettings{Networks: b.endpoints}
	settings.Ports = nat.PortMap{}
	maps.Copy(settings.Ports, b.ports)

	answer := struct {
		container.InspectResponse
		Config, HostConfig json.RawMessage
	}{
		container.InspectResponse{ContainerJSONBase: base, Mounts: orEmpty(b.mounts), NetworkSettings: settings},
		overlay(b.config, b.rawConfig),
		overlay(b.host, b.rawHost),
	}
	return c.replyBytes(http.StatusOK, jsonType, overlay(answer, e.faults.invented))
}

func (b *box) inspectState() *container.State {
	state := &container.State{
		Status:     b.state,
		Running:    b.running(),
		Paused:     b.state == container.StatePaused,
		ExitCode:   b.exitCode,
		Error:      b.startError,
		StartedAt:  b.started.Format(time.RFC3339Nano),
		FinishedAt: b.finished.Format(time.RFC3339Nano),
	}
	if b.running() {
		state.Pid = mainPID
	}
	if b.health != "" {
		state.Health = &container.Health{Status: b.health}
	}
	return state
}
