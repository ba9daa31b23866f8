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

// A box is a container. (The API's package has the better name.)
type box struct {
	id, name string
	image    *storedImage

	// The create request twice: as far as we understand it, and as it was sent.
	config             *container.Config
	host               *container.HostConfig
	rawConfig, rawHost object

	mounts    []container.MountPoint
	endpoints map[string]*network.EndpointSettings // by network name
	ports     nat.PortMap                          // while running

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

func (b *box) running() bool {
	return b.state == container.StateRunning || b.state == container.StatePaused
}

func (b *box) command() []string { return slices.Concat(b.config.Entrypoint, b.config.Cmd) }

// nextChange returns a channel that the next notify closes.
func (b *box) nextChange() <-chan struct{} {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

func (b *box) notify() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// findContainer tries the full ID, then the name, then a prefix of the ID.
func (e *Engine) findContainer(ref string) (*box, error) {
	if b := cmp.Or(e.containers[ref], e.names[strings.TrimPrefix(ref, "/")]); b != nil {
		return b, nil
	}
	switch matches := e.withIDPrefix(ref); len(matches) {
	case 0:
		return nil, refuse(http.StatusNotFound, "No such container: %s", ref)
	case 1:
		return matches[0], nil
	default:
		return nil, refuse(http.StatusBadRequest, "multiple IDs found with provided prefix: %s", ref)
	}
}

func (e *Engine) withIDPrefix(prefix string) []*box {
	if b := e.containers[prefix]; b != nil {
		return []*box{b}
	}
	var matches []*box
	for id, b := range e.containers {
		if prefix != "" && strings.HasPrefix(id, prefix) {
			matches = append(matches, b)
		}
	}
	return matches
}

func (e *Engine) newestFirst() []*box {
	return slices.SortedFunc(maps.Values(e.containers), newerFirst)
}

func newerFirst(a, b *box) int { return b.created.Compare(a.created) }

// containersWhere returns the IDs of the containers that match, in order.
func (e *Engine) containersWhere(match func(*box) bool) []string {
	var ids []string
	for id, b := range e.containers {
		if match(b) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
