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

// contests remembers who has each port that several services publish. The containers' own times
// cannot tell, once the first service has been restarted. Gateway.mu guards it.
type contests struct {
	winners map[uint16]string // by port
	unsaved bool

	// earlier has the winners that were read from the file, until their containers are seen.
	earlier map[uint16]string
	readAt  time.Time
}

func loadContests(config Config) contests {
	c := contests{winners: map[uint16]string{}, readAt: time.Now()}
	data, err := os.ReadFile(config.File)
	if err == nil {
		err = json.Unmarshal(data, &c.earlier)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		config.Log.WithError(err).Warn("Cannot read which services had the gateway's ports: each goes to the container that started first")
	}
	return c
}

// hadBeforeRestart is true once, for the first container that is seen of the service which had a port.
func (c *contests) hadBeforeRestart(port uint16, u *use) bool {
	had := c.earlier[port] == u.service && u.container.Created.Before(c.readAt)
	if had {
		delete(c.earlier, port)
	}
	return had
}

// note takes an empty winner for a port that is not contested.
func (c *contests) note(port uint16, winner string) {
	c.unsaved = c.unsaved || c.winners[port] != winner
	if c.winners[port] = winner; winner == "" {
		delete(c.winners, port)
	}
}

// Save writes the gateway's file, if there is news for it. It does nothing once ctx has ended,
// because a manager that is stopping reports all containers as gone.
func (g *Gateway) Save(ctx context.Context) {
	if g == nil {
		return
	}
	g.mu.Lock()
	winners, unsaved := maps.Clone(g.contests.winners), g.contests.unsaved
	g.contests.unsaved = false
	g.mu.Unlock()
	if !unsaved || ctx.Err() != nil {
		return
	}
	data, _ := json.Marshal(winners) // strings always encode
	if err := atomicwriter.WriteFile(g.File, data, 0o600); err != nil {
		g.Log.WithError(err).Warn("Cannot record which services have the gateway's ports")
	}
}
