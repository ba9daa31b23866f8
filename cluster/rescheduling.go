package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

const sightingTimeout = 2 * time.Second

// Sighting returns what this manager alone knows of a reschedulable container's latest run.
func (c *Cluster) Sighting(nodeID, containerID string) reschedule.Sighting {
	return c.witness.Sight(nodeID, containerID)
}

// OtherSightings asks each manager that follows this one. It fails rather than leave one out,
// and names those that are down.
func (c successions) OtherSightings(ctx context.Context, task store.Task) (sightings []reschedule.Sighting, down []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sightingTimeout)
	defer cancel()
	var others []Manager
	for _, m := range c.Managers() {
		if m.Silent {
			down = append(down, m.Name)
		} else if !m.Self {
			others = append(others, m)
		}
	}
	sightings, err = fanout.Map(others, max(len(others), 1), func(m Manager) (reschedule.Sighting, error) {
		seen, err := c.sightingOf(ctx, m.ID, task)
		if err != nil {
			err = fmt.Errorf("manager %s has not said whether it saw the container end: %w", m.Name, err)
		}
		return seen, err
	})
	return sightings, down, err
}

func (c *Cluster) sightingOf(ctx context.Context, managerID string, task store.Task) (seen reschedule.Sighting, err error) {
	// The node is named because a manager that has just started may not have the task's record yet.
	path := "/shoal/v1/sightings/" + task.ContainerID + "?node=" + url.QueryEscape(task.NodeID)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return seen, err
	}
	peers.Address(request, managerID, peers.Origin{})
	response, err := c.config.Managers.RoundTrip(request)
	if err != nil {
		return seen, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(io.LimitReader(response.Body, limit.BodyBytes)).Decode(&seen)
	case http.StatusNotFound: // a manager of an older release keeps no sightings
	default:
		err = fmt.Errorf("status %d", response.StatusCode)
	}
	return seen, err
}
