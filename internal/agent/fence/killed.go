package fence

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/atomicwriter"
)

// savePatience is well within the margin, which a stuck disk must not use up.
const savePatience = 500 * time.Millisecond

// load reads which containers an earlier run of the agent killed.
func (g *Guard) load() {
	data, err := os.ReadFile(g.file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		g.log.WithError(err).Warn("Cannot read which fenced containers were stopped, so they must be started by hand")
	}
	for id := range strings.FieldsSeq(string(data)) {
		g.stopped[id] = true
	}
}

// save writes down the containers that were killed, or are about to be. The caller does not hold g.mu.
func (g *Guard) save() {
	if g.file == "" {
		return
	}
	saved := make(chan struct{})
	go func() {
		defer close(saved)
		g.fileMu.Lock()
		defer g.fileMu.Unlock()
		if err := atomicwriter.WriteFile(g.file, []byte(strings.Join(g.killed(), "\n")), 0o600); err != nil {
			g.log.WithError(err).Warn("Cannot record which fenced containers are stopped, so they stay down if the agent restarts")
		}
	}()
	select {
	case <-saved:
	case <-time.After(savePatience):
	}
}

func (g *Guard) killed() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	ids := slices.Collect(maps.Keys(g.stopped))
	for id, c := range g.charges {
		if c.doomed {
			ids = append(ids, id)
		}
	}
	return ids
}

// edit calls change under g.mu, and saves if that reports a change to what the file holds.
func (g *Guard) edit(change func() bool) {
	g.mu.Lock()
	changed := change()
	g.mu.Unlock()
	if changed {
		g.save()
	}
}
