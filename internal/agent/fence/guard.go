package fence

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/sys/atomicwriter"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	guardInterval = 250 * time.Millisecond
	callTimeout   = 10 * time.Second
	// saveTimeout is well within the margin, which a stuck disk must not use up.
	saveTimeout = 500 * time.Millisecond
	// watchAfterExpiry is how long a container that is not running is still killed, again and again, after its lease has
	// run out. A start may have been on its way at the time.
	watchAfterExpiry = time.Minute
)

// Guard is the agent's side of the leases. It is safe for concurrent use.
type Guard struct {
	engine  http.Client
	log     logrus.FieldLogger
	boot    string
	started time.Time
	// proc is the host's /proc, and hostStops reports whether that host is shutting down.
	proc      fs.FS
	hostStops func() bool
	// seesContainers is set once proc has shown a process of any container. From then on, a container without one is
	// known to have ended. An agent that runs in a container itself, or has a remote engine, never sees any.
	seesContainers atomic.Bool
	// procScan limits how often proc is searched only to find that out.
	procScan rate.Sometimes

	file   string
	fileMu sync.Mutex // orders the writes to file

	mu      sync.Mutex
	leases  map[string]*lease // by container ID
	stopped map[string]bool   // the IDs of the containers that were killed, until the primary acknowledges them
	// leaving is set once the agent is about to exit, and withHost if that is because its host is shutting down.
	leaving, withHost bool
}

// lease is the state of one fenced container.
type lease struct {
	expires time.Time
	// killing is set while a goroutine is in Guard.kill for the container.
	killing bool
	// killPending is set from before the first attempt to kill it until the engine has given a result. The file lists the
	// container meanwhile, so that a kill is not forgotten if the agent crashes.
	killPending bool
	// idle is set once the container is known not to run, so that further attempts to kill it cost no writes.
	idle bool
	// directKill limits how often its processes are searched for, while the engine fails to kill it.
	directKill rate.Sometimes
}

// NewGuard returns the guard of the engine that transport reaches. If file is not empty, the guard records there which
// containers it has killed, so that the primary can start them again even after the agent has restarted.
func NewGuard(transport http.RoundTripper, file string, log logrus.FieldLogger) *Guard {
	g := &Guard{
		engine: http.Client{Transport: transport, Timeout: callTimeout}, log: log, boot: rand.Text(), started: time.Now(),
		proc: os.DirFS("/proc"), hostStops: systemStops, procScan: rate.Sometimes{First: 3, Interval: Lease},
		file: file, leases: map[string]*lease{}, stopped: map[string]bool{},
	}
	saved, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.WithError(err).Warn("Cannot read which fenced containers were stopped, so they must be started by hand")
	}
	for id := range strings.FieldsSeq(string(saved)) {
		g.stopped[id] = true
	}
	return g
}

// Accept extends leases. A grant whose reading is from an earlier run of the agent extends none.
func (g *Guard) Accept(grant Grant) (receipt Receipt) {
	g.edit(func() bool {
		receipt.Now = Reading{Boot: g.boot, Uptime: time.Since(g.started)}
		if grant.From.Boot == g.boot {
			g.extend(grant.Containers, g.started.Add(grant.From.Uptime+Lease))
		}
		forgot := g.forget(grant.Acknowledged)
		receipt.Stopped = slices.Collect(maps.Keys(g.stopped))
		if receipt.HostStays = !g.withHost; g.leaving && receipt.HostStays {
			receipt.Unguarded = grant.Containers
		}
		return forgot
	})
	if receipt.Unguarded == nil && receipt.HostStays {
		receipt.Unguarded = g.unkillable(grant.Containers)
	}
	return receipt
}

// forget stops reporting the containers as killed, and returns whether any of them was. The caller holds g.mu.
func (g *Guard) forget(ids []string) bool {
	before := len(g.stopped)
	for _, id := range ids {
		delete(g.stopped, id)
	}
	return len(g.stopped) < before
}

// extend never shortens a lease, so grants may arrive in any order. The caller holds g.mu.
func (g *Guard) extend(ids []string, until time.Time) {
	for _, id := range ids {
		if l := g.leases[id]; l == nil {
			g.leases[id] = &lease{expires: until, directKill: rate.Sometimes{Interval: margin}}
		} else if until.After(l.expires) {
			l.expires, l.idle = until, false
		}
	}
}

// HasLease reports whether a container has a lease that has not run out. The guard then kills it in time even if it is
// started again meanwhile.
func (g *Guard) HasLease(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.leases[id]
	return l != nil && time.Now().Before(l.expires)
}

// Run kills the containers whose leases run out, until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	goroutines.Go(func() { pace.Until(ctx, time.Second, func() bool { return g.adoptRunning(ctx) }) })
	for pace.Pause(ctx, guardInterval) {
		g.mu.Lock()
		for id, l := range g.leases {
			if !l.killing && time.Now().After(l.expires) {
				l.killing = true
				goroutines.Go(func() { g.kill(ctx, id, l) })
			}
		}
		g.mu.Unlock()
	}
}

// adoptRunning gives one lease to the fenced containers that were running when the agent started. So they survive a
// restart of the agent, but are killed if no primary renews their leases. It reports whether the engine has answered.
func (g *Guard) adoptRunning(ctx context.Context) bool {
	filters := rawjson.Encode(map[string][]string{"label": {label.Fence + "=true", label.SwarmID}})
	var listed []struct{ ID string }
	if g.call(ctx, http.MethodGet, "/containers/json?filters="+url.QueryEscape(filters), &listed) == 0 {
		return false
	}
	var ids []string
	for _, container := range listed {
		ids = append(ids, container.ID)
	}
	g.edit(func() bool {
		g.extend(ids, g.started.Add(Lease))
		return g.forget(ids) // If the file lists one of these, the agent exited before it could kill it.
	})
	return true
}

// kill gives a container no time to shut down, because a replacement is about to start. If it fails, Run tries again.
func (g *Guard) kill(ctx context.Context, id string, l *lease) {
	g.edit(func() bool {
		first := !l.killPending && !l.idle
		l.killPending = l.killPending || first
		return first
	})
	directly := func() { l.directKill.Do(func() { g.killDirectly(id) }) }
	overdue := time.AfterFunc(engineTimeout, directly)
	status := g.call(ctx, http.MethodPost, "/containers/"+url.PathEscape(id)+"/kill", nil)
	overdue.Stop()
	if status == 0 || status >= http.StatusInternalServerError {
		directly()
	}

	g.edit(func() (changed bool) {
		l.killing = false
		switch status {
		case http.StatusNoContent:
			g.stopped[id], changed = true, true
			g.log.Warnf("Stopped fenced container %.12s, as no primary manager has renewed its lease", id)
		case http.StatusNotFound:
			delete(g.leases, id)
			changed = g.forget([]string{id})
		case http.StatusConflict: // It is not running.
			if time.Since(l.expires) > watchAfterExpiry {
				delete(g.leases, id)
			}
		default:
			return false
		}
		changed = changed || l.killPending
		l.killPending, l.idle = false, true
		return changed
	})
}

// call calls the engine, and decodes the body of its answer into result unless that is nil. It returns the status, or
// 0 if there was no answer or its body could not be decoded.
func (g *Guard) call(ctx context.Context, method, path string, result any) (status int) {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, nil)
	if err != nil {
		return 0
	}
	response, err := g.engine.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if result != nil && json.NewDecoder(response.Body).Decode(result) != nil {
		return 0
	}
	return response.StatusCode
}

// Leave prepares for the agent's exit. It returns once each container has either been killed, or is known to the
// primary as unguarded. Otherwise, if the host were cut off just as the agent exits, the primary would trust an agent
// that is no longer there to kill them. Run and Accept must keep working meanwhile, which takes one lease at most.
func (g *Guard) Leave() {
	if g.mayLeave(time.Now()) {
		return
	}
	withHost := g.hostStops()
	g.mu.Lock()
	g.leaving, g.withHost = true, withHost
	g.mu.Unlock()
	announced := time.Now()
	pace.Until(context.Background(), guardInterval, func() bool { return g.mayLeave(announced) })
}

// mayLeave reports whether no container needs the agent any more. That is true of one that is not running, and of one
// that the agent has failed to kill in time. It is also true of one whose lease counts from a reading that was taken
// after the agent announced its exit, since the primary must have received the announcement with that reading.
func (g *Guard) mayLeave(announced time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.leases {
		if !l.idle && time.Since(l.expires) < margin && !l.expires.After(announced.Add(Lease)) {
			return false
		}
	}
	return true
}

// systemStops reports whether systemd is shutting the host down.
func systemStops() bool {
	ctx, cancel := context.WithTimeout(context.Background(), margin)
	defer cancel()
	state, _ := exec.CommandContext(ctx, "systemctl", "is-system-running").Output() // It fails in every state but one.
	return strings.TrimSpace(string(state)) == "stopping"
}

// edit calls change with g.mu held. If change reports that the file is now out of date, edit saves it, but waits for
// no longer than saveTimeout.
func (g *Guard) edit(change func() bool) {
	g.mu.Lock()
	changed := change()
	g.mu.Unlock()
	if !changed || g.file == "" {
		return
	}
	saved := make(chan struct{})
	go func() {
		defer close(saved)
		g.save()
	}()
	select {
	case <-saved:
	case <-time.After(saveTimeout):
	}
}

// save writes the IDs of the containers that have been killed, or are about to be.
func (g *Guard) save() {
	g.fileMu.Lock()
	defer g.fileMu.Unlock()
	g.mu.Lock()
	ids := slices.Collect(maps.Keys(g.stopped))
	for id, l := range g.leases {
		if l.killPending {
			ids = append(ids, id)
		}
	}
	g.mu.Unlock()
	if err := atomicwriter.WriteFile(g.file, []byte(strings.Join(ids, "\n")), 0o600); err != nil {
		g.log.WithError(err).Warn("Cannot record which fenced containers are stopped, " +
			"so they stay down if the agent restarts")
	}
}
