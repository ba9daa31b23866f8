package simengine

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-connections/nat"
)

// A storedContainer is all that the engine knows of one container.
type storedContainer struct {
	id, name string
	image    *storedImage

	// The create request is kept twice: decoded, and raw so that unknown fields show in inspect.
	config             *container.Config
	host               *container.HostConfig
	rawConfig, rawHost object

	layer           string // the folder of its own files; empty until it needs one
	mounts          []mountPoint
	links, linkedBy []link
	endpoints       map[string]*network.EndpointSettings // by network name
	ports           nat.PortMap                          // while running

	state                      container.ContainerState
	health                     container.HealthStatus // empty without a health check
	created, started, finished time.Time
	exitCode                   int
	startError                 string
	exits                      []int // the code of each run so far
	removed                    bool

	alive   context.Context // of the current run
	kill    context.CancelFunc
	stdin   *pipe // nil unless the container keeps stdin open
	output  []chunk
	changed chan struct{} // made by whoever waits for output, an exit or removal
}

func (ctr *storedContainer) running() bool {
	return ctr.state == container.StateRunning || ctr.state == container.StatePaused
}

func (ctr *storedContainer) command() []string {
	return slices.Concat(ctr.config.Entrypoint, ctr.config.Cmd)
}

// nextChange returns a channel that the next notify closes.
func (ctr *storedContainer) nextChange() <-chan struct{} {
	if ctr.changed == nil {
		ctr.changed = make(chan struct{})
	}
	return ctr.changed
}

func (ctr *storedContainer) notify() {
	if ctr.changed != nil {
		close(ctr.changed)
		ctr.changed = nil
	}
}

// A containerIndex finds the engine's containers. Every part that needs to know of them reads it.
type containerIndex struct{ byID, byName map[string]*storedContainer }

// find tries the full ID, then the names, then a prefix of the ID.
func (x *containerIndex) find(ref string) (*storedContainer, error) {
	name := strings.TrimPrefix(ref, "/")
	if ctr := cmp.Or(x.byID[ref], x.byName[name], x.linked(name)); ctr != nil {
		return ctr, nil
	}
	switch matches := x.withIDPrefix(ref); len(matches) {
	case 0:
		return nil, refuse(http.StatusNotFound, "No such container: %s", ref)
	case 1:
		return matches[0], nil
	default:
		return nil, refuse(http.StatusBadRequest, "multiple IDs found with provided prefix: %s", ref)
	}
}

func (x *containerIndex) withIDPrefix(prefix string) []*storedContainer {
	if ctr := x.byID[prefix]; ctr != nil {
		return []*storedContainer{ctr}
	}
	var matches []*storedContainer
	for id, ctr := range x.byID {
		if prefix != "" && strings.HasPrefix(id, prefix) {
			matches = append(matches, ctr)
		}
	}
	return matches
}

func (x *containerIndex) newestFirst() []*storedContainer {
	return slices.SortedFunc(maps.Values(x.byID), newerFirst)
}

func newerFirst(a, b *storedContainer) int { return b.created.Compare(a.created) }

// where returns the IDs of the containers that match, in order.
func (x *containerIndex) where(match func(*storedContainer) bool) []string {
	var ids []string
	for id, ctr := range x.byID {
		if match(ctr) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
