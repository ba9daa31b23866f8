package fence

import (
	"context"
	"io/fs"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// This file lets the guard kill a container without its engine, by finding its processes in /proc.

// engineTimeout is how long the engine has to answer. It leaves most of the margin for a direct kill.
const engineTimeout = time.Second

// containerCgroup matches the names that the cgroupfs and systemd drivers give a container's cgroup.
var containerCgroup = regexp.MustCompile(`(?m)(?:(?:/|:docker:)([0-9a-f]{64})|/docker-([0-9a-f]{64})\.scope)(?:/|$)`)

// unkillable returns those of the containers that may be running, and that neither the engine nor the agent can kill.
func (g *Guard) unkillable(ids []string) []string {
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
	defer cancel()
	if g.call(ctx, http.MethodGet, "/_ping", nil) == http.StatusOK {
		if !g.seesContainers.Load() { // This can only be found out while the containers run.
			g.procScan.Do(func() { g.signal(ids, 0) })
		}
		return nil
	}
	reached := g.signal(ids, 0)
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		all, found := reached[id]
		return all || !found && g.seesContainers.Load()
	})
}

// killDirectly ends a container without the help of its engine, which hangs or is gone.
func (g *Guard) killDirectly(id string) {
	if !g.signal([]string{id}, syscall.SIGKILL)[id] {
		return
	}
	g.log.Warnf("Killed the processes of fenced container %.12s, "+
		"as its lease has run out and the engine has not stopped it", id)
	g.edit(func() bool {
		g.stopped[id] = true
		return true
	})
}

// signal sends a signal to the processes of some containers. For each container that has any, it reports whether the
// agent was allowed to signal all of them. Signal 0 only tests that.
func (g *Guard) signal(ids []string, signal syscall.Signal) (reached map[string]bool) {
	if self, _ := fs.ReadLink(g.proc, "self"); self != strconv.Itoa(os.Getpid()) {
		return nil // This /proc is of another PID namespace, so its PIDs mean other processes here.
	}
	reached = map[string]bool{}
	files, _ := fs.Glob(g.proc, "[0-9]*/cgroup") // It fails only for a bad pattern.
	for _, file := range files {
		pid, _ := strconv.Atoi(path.Dir(file))
		// The handle is taken before the cgroup is read. If the PID is reused after that, the signal goes nowhere.
		process, err := os.FindProcess(pid)
		if err != nil {
			continue
		}
		cgroups, _ := fs.ReadFile(g.proc, file) // The process may have ended.
		if id := containerOf(string(cgroups), ids); id != "" {
			g.seesContainers.Store(true)
			all, found := reached[id]
			reached[id] = !os.IsPermission(process.Signal(signal)) && (all || !found)
		}
		_ = process.Release()
	}
	return reached
}

// containerOf returns the one of ids that a process with the given cgroups belongs to, or "".
func containerOf(cgroups string, ids []string) string {
	for _, match := range containerCgroup.FindAllStringSubmatch(cgroups, -1) {
		if id := match[1] + match[2]; slices.Contains(ids, id) {
			return id
		}
	}
	return ""
}
