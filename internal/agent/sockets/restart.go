package sockets

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// This file restarts the containers that still have a dead file where their socket should be.

const (
	// restartsAtOnce matters because a container that ignores SIGTERM takes ten seconds to stop.
	restartsAtOnce = 16
	restartTimeout = 10 * time.Minute
)

type container struct {
	Name  string
	State struct {
		Running, Paused, Restarting bool
		Pid                         int
		Error                       string
		StartedAt                   time.Time
	}
	Config     struct{ Labels map[string]string }
	HostConfig struct {
		AutoRemove    bool
		RestartPolicy struct{ Name string }
	}
}

// renewAll has the users of revived sockets mount the new files. What has to wait is left to a later review.
func (k *Keeper) renewAll(ctx context.Context, revived []socket) error {
	byUser := map[string][]socket{} // A container with several sockets is restarted once.
	for _, s := range revived {
		for _, id := range s.users {
			byUser[id] = append(byUser[id], s)
		}
	}
	var renewals errgroup.Group
	renewals.SetLimit(restartsAtOnce)
	unsettled := map[string]bool{} // by path; guarded by k.mu
	for id, sockets := range byUser {
		renewals.Go(func() error {
			settled, err := k.renew(ctx, id, sockets)
			k.mu.Lock()
			defer k.mu.Unlock()
			for _, s := range sockets {
				unsettled[s.path] = unsettled[s.path] || !settled
			}
			return err
		})
	}
	err := renewals.Wait()

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, was := range revived {
		if s := k.sockets[was.path]; !unsettled[was.path] && s.revived.Equal(was.revived) {
			s.revived = time.Time{}
			_ = os.Remove(s.path + revivedSuffix) // A note that stays costs the next agent only a look.
		}
	}
	return err
}

// renew restarts a container if it needs that. It reports whether nothing more is to be done about it.
func (k *Keeper) renew(ctx context.Context, id string, sockets []socket) (settled bool, err error) {
	route := "/containers/" + url.PathEscape(id)
	c, err := get[container](ctx, k, route+"/json") // This waits for a start that is under way.
	if hasStatus(err, http.StatusNotFound) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	log := k.config.Log.WithField("container", strings.TrimPrefix(c.Name, "/"))
	switch {
	case !slices.ContainsFunc(sockets, func(s socket) bool { return k.hasDeadFile(c, s) || c.failedFor(s) }):
		return true, nil
	case c.HostConfig.AutoRemove:
		// It is most likely a job, which must not run twice, and whose client would take the restart for its end.
		log.Warn("A container has lost its Docker socket, and is not restarted since it was run with --rm")
		return true, nil
	case c.State.Paused: // A restart would end the pause.
		return false, nil
	case c.isFenced() && !k.config.HasLease(id): // The guard might not know of it, and so never kill it.
		return false, nil
	}
	log.Info("Restarting a container that started before its Docker socket was there")
	ctx, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	if err = k.post(ctx, route+"/restart", ""); isRefusal(err) {
		log.WithError(err).Error("Cannot restart a container that has lost its Docker socket")
		return true, nil
	}
	return err == nil, err
}

// hasDeadFile reports whether a container runs with what was at a socket's path before its revival.
//
// The kernel knows, whatever the clock has done since the boot: it marks a mount whose source has been deleted.
// The time of the start decides only if the agent cannot see the process. The name is random, so a process that has the
// same PID in another namespace does not have it.
func (k *Keeper) hasDeadFile(c container, s socket) bool {
	if !c.State.Running || c.State.Restarting {
		return false
	}
	mounts, _ := fs.ReadFile(k.config.Proc, fmt.Sprint(c.State.Pid, "/mountinfo"))
	if _, rest, found := strings.Cut(string(mounts), "/"+filepath.Base(s.path)); found {
		return strings.HasPrefix(rest, "//deleted")
	}
	return c.State.StartedAt.Before(s.revived)
}

// failedFor reports whether the engine gave up a container's restart policy because a socket's file was missing. A
// fenced container is the primary's to start.
func (c container) failedFor(s socket) bool {
	policy := c.HostConfig.RestartPolicy.Name
	return !c.State.Running && strings.Contains(c.State.Error, filepath.Base(s.path)) &&
		policy != "" && policy != "no" && !c.isFenced()
}

func (c container) isFenced() bool {
	return c.Config.Labels[label.Fence] == "true" && c.Config.Labels[label.SwarmID] != ""
}
