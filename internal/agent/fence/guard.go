package fence

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	guardInterval = 250 * time.Millisecond
	callTimeout   = 10 * time.Second
	// watchAfterExpiry covers a start that was on its way when the lease ran out.
	watchAfterExpiry = time.Minute
)

// Guard is an agent's part. It is safe for concurrent use.
type Guard struct {
	engine  http.Client
	log     logrus.FieldLogger
	boot    string
	started time.Time
	// proc is the host's /proc, and hostStops tells whether that host is shutting down.
	proc      fs.FS
	hostStops func() bool
	// seesContainers is set once proc has shown a container's process, so that one with none has
	// ended. An agent in a container of its own, or with a remote engine, never sees any.
	seesContainers atomic.Bool
	look           rate.Sometimes

	file   string
	fileMu sync.Mutex // orders its writes

	mu      sync.Mutex
	charges map[string]*charge // by container ID
	stopped map[string]bool    // the IDs of those killed, until the primary has noted them
	// leaving is set once the agent is about to exit, and withHost if its host is too.
	leaving, withHost bool
}

// charge is a container that runs on a lease.
type charge struct {
	expires time.Time
	killing bool
	// doomed is set from before a kill until the engine has said what came of it.
	doomed bool
	// idle is set once it is found not to run, so that watching it costs no writes.
	idle bool
	// search spaces the searches for its processes, while the engine fails to kill it.
	search rate.Sometimes
}

// NewGuard returns the guard of the engine that dial reaches. It keeps the IDs of the containers
// that it kills in file, if one is named, so that they can be resumed after it restarts.
func NewGuard(dial func(context.Context) (net.Conn, error), file string, log logrus.FieldLogger) *Guard {
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableKeepAlives: true,
	}
	g := &Guard{
		engine: http.Client{Transport: transport, Timeout: callTimeout}, log: log, boot: rand.Text(), started: time.Now(),
		proc: os.DirFS("/proc"), hostStops: systemStops, look: rate.Sometimes{First: 3, Interval: Lease},
		file: file, charges: map[string]*charge{}, stopped: map[string]bool{},
	}
	g.load()
	return g
}

// Accept extends leases. A grant that counts from an earlier run of the agent extends none.
func (g *Guard) Accept(grant Grant) (receipt Receipt) {
	g.edit(func() bool {
		receipt.Now = Reading{Boot: g.boot, Uptime: time.Since(g.started)}
		if grant.From.Boot == g.boot {
			g.extend(grant.Containers, g.started.Add(grant.From.Uptime+Lease))
		}
		forgot := g.forget(grant.Noted)
		receipt.Stopped = slices.Collect(maps.Keys(g.stopped))
		if receipt.HostStays = !g.withHost; g.leaving && receipt.HostStays {
			receipt.Unguarded = grant.Containers
		}
		return forgot
	})
	if receipt.Unguarded == nil && receipt.HostStays {
		receipt.Unguarded = g.beyondReach(grant.Containers)
	}
	return receipt
}

// forget reports whether any of the containers counted as killed. The caller holds g.mu.
func (g *Guard) forget(ids []string) bool {
	before := len(g.stopped)
	for _, id := range ids {
		delete(g.stopped, id)
	}
	return len(g.stopped) < before
}

// extend never shortens a lease, so grants may come in any order. The caller holds g.mu.
func (g *Guard) extend(ids []string, until time.Time) {
	for _, id := range ids {
		if c := g.charges[id]; c == nil {
			g.charges[id] = &charge{expires: until, search: rate.Sometimes{Interval: margin}}
		} else if until.After(c.expires) {
			c.expires, c.idle = until, false
		}
	}
}

// Run kills the containers whose leases run out, until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { g.inherit(ctx) })
	for tick := time.Tick(guardInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		for _, id := range g.takeExpired() {
			tasks.Go(func() { g.kill(ctx, id) })
		}
	}
}

// inherit gives the fenced containers that an earlier run of the agent left one lease, so
// that they survive its restart, and stop if no primary takes them on.
func (g *Guard) inherit(ctx context.Context) {
	for {
		if ids, err := g.listFenced(ctx); err == nil {
			g.edit(func() bool {
				g.extend(ids, g.started.Add(Lease))
				return g.forget(ids) // they run, so that run ended before its kill
			})
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (g *Guard) listFenced(ctx context.Context) (ids []string, err error) {
	filters := rawjson.Encode(map[string][]string{"label": {label.Fence + "=true", label.SwarmID}})
	response, err := g.call(ctx, http.MethodGet, "/containers/json?filters="+url.QueryEscape(filters))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var listed []struct{ ID string }
	if err := json.NewDecoder(response.Body).Decode(&listed); err != nil {
		return nil, fmt.Errorf("status %d: %w", response.StatusCode, err)
	}
	for _, container := range listed {
		ids = append(ids, container.ID)
	}
	return ids, nil
}

func (g *Guard) takeExpired() (ids []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, c := range g.charges {
		if !c.killing && time.Now().After(c.expires) {
			c.killing, ids = true, append(ids, id)
		}
	}
	return ids
}

// kill gives no time to shut down: a replacement is about to start. A failure is tried again.
func (g *Guard) kill(ctx context.Context, id string) {
	var c *charge
	g.edit(func() bool {
		c = g.charges[id]
		first := !c.doomed && !c.idle
		c.doomed = c.doomed || first
		return first
	})
	var status int
	directly := func() { c.search.Do(func() { g.killDirectly(id) }) }
	overdue := time.AfterFunc(enginePatience, directly)
	if response, err := g.call(ctx, http.MethodPost, "/containers/"+url.PathEscape(id)+"/kill"); err == nil {
		status = response.StatusCode
		_ = response.Body.Close()
	}
	overdue.Stop()
	if status == 0 || status >= http.StatusInternalServerError {
		directly()
	}

	g.edit(func() (changed bool) {
		c.killing = false
		switch status {
		case http.StatusNoContent:
			g.stopped[id], changed = true, true
			g.log.Warnf("Stopped fenced container %.12s, as no primary manager has renewed its lease", id)
		case http.StatusNotFound:
			delete(g.charges, id)
			changed = g.forget([]string{id})
		case http.StatusConflict: // it is not running
			if time.Since(c.expires) > watchAfterExpiry {
				delete(g.charges, id)
			}
		default:
			return false
		}
		changed = changed || c.doomed
		c.doomed, c.idle = false, true
		return changed
	})
}

func (g *Guard) call(ctx context.Context, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, nil)
	if err != nil {
		return nil, err
	}
	return g.engine.Do(request)
}
