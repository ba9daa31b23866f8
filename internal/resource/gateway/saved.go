package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/moby/sys/atomicwriter"
)

// savedOwners remembers the owner of each port that several services publish. After the first service has been
// restarted, the containers' start times no longer show who came first. Gateway.mu guards it.
type savedOwners struct {
	byPort  map[uint16]string
	unsaved bool

	// earlier has the owners that were read from the file, until their containers are seen.
	earlier map[uint16]string
	readAt  time.Time
}

func loadOwners(config Config) savedOwners {
	s := savedOwners{byPort: map[uint16]string{}, readAt: time.Now()}
	data, err := os.ReadFile(config.File)
	if err == nil {
		err = json.Unmarshal(data, &s.earlier)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		config.Log.WithError(err).Warn("Cannot read which services had the gateway's ports: " +
			"each goes to the container that started first")
	}
	return s
}

// hadBeforeRestart reports whether a container belongs to the service that owned a port before the manager
// restarted. It is true only for the first such container.
func (s *savedOwners) hadBeforeRestart(port uint16, p *publisher) bool {
	had := s.earlier[port] == p.service && p.container.Created.Before(s.readAt)
	if had {
		delete(s.earlier, port)
	}
	return had
}

// note records the owner of a port. An empty owner means that at most one service wants the port.
func (s *savedOwners) note(port uint16, owner string) {
	s.unsaved = s.unsaved || s.byPort[port] != owner
	if s.byPort[port] = owner; owner == "" {
		delete(s.byPort, port)
	}
}

// Save writes the gateway's file if the owners have changed. It does nothing after ctx has ended, because a
// manager that is stopping reports all containers as gone.
func (g *Gateway) Save(ctx context.Context) {
	if g == nil {
		return
	}
	g.mu.Lock()
	owners, unsaved := maps.Clone(g.saved.byPort), g.saved.unsaved
	g.saved.unsaved = false
	g.mu.Unlock()
	if !unsaved || ctx.Err() != nil {
		return
	}
	data, _ := json.Marshal(owners) // strings always encode
	if err := atomicwriter.WriteFile(g.File, data, 0o600); err != nil {
		g.Log.WithError(err).Warn("Cannot record which services have the gateway's ports")
	}
}
