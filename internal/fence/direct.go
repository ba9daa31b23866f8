package fence

import (
	"bytes"
	"context"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strconv"
	"syscall"
	"time"
)

const (
	// enginePatience is how long the engine has to answer. It leaves most of the margin for a direct kill.
	enginePatience = time.Second
	// idLength is that of a container's full ID. A shorter one could match any cgroup.
	idLength = 64
)

func (g *Guard) engineAnswers() bool {
	ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
	defer cancel()
	response, err := g.call(ctx, http.MethodGet, "/_ping")
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// killDirectly ends a container without the help of its engine, which hangs or is gone.
func (g *Guard) killDirectly(id string) {
	if !g.signal(id, syscall.SIGKILL) {
		return
	}
	g.log.Warnf("Killed the processes of fenced container %.12s, as its lease has run out and the engine has not stopped it", id)
	g.edit(func() bool {
		g.stopped[id] = true
		return true
	})
}

// signal sends a signal to the processes of a container, and reports whether it reached any.
// Signal 0 only tests that. Every cgroup driver has the container's ID in the cgroup's name.
func (g *Guard) signal(id string, signal syscall.Signal) (reached bool) {
	if len(id) != idLength {
		return false
	}
	files, _ := fs.Glob(g.proc, "[0-9]*/cgroup") // fails only for a bad pattern
	for _, file := range files {
		cgroups, _ := fs.ReadFile(g.proc, file) // the process may have ended
		pid, err := strconv.Atoi(path.Dir(file))
		if err != nil || !bytes.Contains(cgroups, []byte(id)) {
			continue
		}
		if process, err := os.FindProcess(pid); err == nil {
			reached = process.Signal(signal) == nil || reached
			_ = process.Release()
		}
	}
	return reached
}
