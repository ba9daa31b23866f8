package sockets

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// This file follows which containers mount each socket, and ends the sockets that none does.

// mounter is what a list and an inspect have in common.
type mounter struct {
	ID     string
	Mounts []struct{ Source string }
}

type event struct {
	Action string
	Actor  struct{ ID string }
}

// followEngine returns nil once there are no sockets.
func (k *Keeper) followEngine(ctx context.Context) error {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// An engine answers before it subscribes, and since covers that gap.
	stream, err := k.open(ctx, http.MethodGet, fmt.Sprintf("/events?since=%d&filters=%s",
		time.Now().Unix(), url.QueryEscape(`{"type":["container"],"event":["create","destroy"]}`)), "")
	if err != nil {
		return err
	}
	events := make(chan event)
	reading.Go(func() {
		defer cancel()
		defer stream.Close()
		for decoder := json.NewDecoder(stream); ctx.Err() == nil; {
			var e event
			if decoder.Decode(&e) != nil {
				return
			}
			select {
			case events <- e:
			case <-ctx.Done():
			}
		}
	})

	for err = k.review(ctx); err == nil && k.count() > 0; {
		select {
		case e := <-events:
			err = k.notice(ctx, e)
		case <-k.reviewDue:
			err = k.review(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// notice calls the engine only about an event that may concern a socket.
func (k *Keeper) notice(ctx context.Context, e event) error {
	id := e.Actor.ID
	if e.Action == "destroy" && k.any(func(s *socket) bool { return slices.Contains(s.users, id) }) {
		return k.review(ctx) // Another container may have the socket too, by --volumes-from.
	}
	if e.Action != "create" || !k.any(func(s *socket) bool { return len(s.users) == 0 }) {
		return nil
	}
	created, err := get[mounter](ctx, k, "/containers/"+url.PathEscape(id)+"/json")
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, mount := range created.Mounts {
		if s := k.mountedFrom(mount.Source); s != nil {
			s.users = append(s.users, id)
		}
	}
	return err
}

// mountedFrom returns the socket that a mount has, or nil. Only the name counts, since an earlier agent may have
// reached the folder by another path, such as a link. The caller holds k.mu.
func (k *Keeper) mountedFrom(source string) *socket {
	return k.sockets[filepath.Join(k.config.Folder, filepath.Base(source))]
}

func (k *Keeper) any(matches func(*socket) bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sockets {
		if matches(s) {
			return true
		}
	}
	return false
}

// isAbandoned reports whether a socket has waited in vain for its container. The caller holds k.mu.
func (k *Keeper) isAbandoned(s *socket) bool {
	return len(s.users) == 0 && time.Since(s.opened) > k.config.LongestCreate
}

// review brings the sockets in line with the engine's containers.
func (k *Keeper) review(ctx context.Context) error {
	began := time.Now()
	containers, err := get[[]mounter](ctx, k, "/containers/json?all=1")
	if err != nil {
		return err
	}
	return k.renewAll(ctx, k.match(containers, began))
}

// match removes the sockets that are no longer needed. It returns copies of those that were revived before the
// containers were listed: a container that is not in the list cannot have the dead file of one of those.
func (k *Keeper) match(containers []mounter, listed time.Time) (revived []socket) {
	k.mu.Lock()
	defer k.mu.Unlock()
	users := map[string][]string{}
	for _, c := range containers {
		for _, mount := range c.Mounts {
			if len(k.sockets) < k.limit {
				k.adopt(mount.Source) // Its file may have been lost.
			}
			if s := k.mountedFrom(mount.Source); s != nil {
				users[s.path] = append(users[s.path], c.ID)
			}
		}
	}
	for path, s := range k.sockets {
		if len(users[path]) == 0 && (len(s.users) > 0 || k.isAbandoned(s)) {
			k.remove(s)
			continue
		}
		// A time in the future is from before the clock was set back.
		if s.users = users[path]; !s.revived.IsZero() && (s.revived.Before(listed) || s.revived.After(time.Now())) {
			revived = append(revived, *s)
		}
	}
	return revived
}
