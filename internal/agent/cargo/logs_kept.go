package cargo

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// partSuffix marks a file that is still being received, or whose agent was killed meanwhile.
	partSuffix = ".part"
	// sweepRetry is the wait after the engine's events have ended.
	sweepRetry = 2 * time.Second
)

var fullID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// keptLogs is a folder with the logs that containers wrote on other nodes. Each file has the name of a container's ID
// on this engine.
type keptLogs struct {
	folder string
	added  chan struct{} // wakes Sweep
}

// file returns the empty name, which no file has, for anything but a full ID.
func (k keptLogs) file(id string) string {
	if k.folder == "" || !fullID.MatchString(id) {
		return ""
	}
	return filepath.Join(k.folder, id)
}

func (k keptLogs) has(id string) bool {
	_, err := os.Stat(k.file(id))
	return !errors.Is(err, fs.ErrNotExist)
}

func (k keptLogs) read(id string) messages {
	return func(yield func(message, error) bool) {
		file, err := os.Open(k.file(id))
		if err == nil {
			defer file.Close()
			readFrames(file)(yield)
		} else if !errors.Is(err, fs.ErrNotExist) {
			yield(message{}, err)
		}
	}
}

// write returns once the file is on the disk. It appears whole or not at all.
func (k keptLogs) write(id string, all messages) error {
	name := k.file(id)
	if name == "" {
		return fmt.Errorf("%q is not a container's ID", id)
	}
	if err := os.MkdirAll(k.folder, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(name+partSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	buffered := bufio.NewWriterSize(file, bufferSize)
	if err := writeMessages(buffered, all); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), file.Sync()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return err
	}
	return errors.Join(datadir.SyncFolder(k.folder), datadir.SyncFolder(filepath.Dir(k.folder)))
}

// ids returns the containers that have a file, whole or not.
func (k keptLogs) ids() map[string]bool {
	entries, _ := os.ReadDir(k.folder) // There is no folder until logs are kept.
	ids := map[string]bool{}
	for _, entry := range entries {
		if id := strings.TrimSuffix(entry.Name(), partSuffix); fullID.MatchString(id) {
			ids[id] = true
		}
	}
	return ids
}

// keepLogs stores the messages in r, if there are any, as the beginning of a container's logs.
func (h *Hold) keepLogs(ctx context.Context, id string, r io.Reader) error {
	logs := bufio.NewReader(r)
	if _, err := logs.Peek(1); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	err := h.kept.write(id, readFrames(logs))
	select {
	case h.kept.added <- struct{}{}:
	default:
	}
	if err != nil {
		return fmt.Errorf("keep the container's logs: %w", err)
	}
	// If the copy has been removed meanwhile, Sweep may have seen that before there was a file.
	return h.dropIfGone(ctx, id)
}

// Sweep removes the kept logs of containers that the engine no longer has, until ctx ends. While no logs are kept, it
// leaves the engine alone.
func (h *Hold) Sweep(ctx context.Context) {
	for ctx.Err() == nil {
		if len(h.kept.ids()) == 0 {
			select {
			case <-h.kept.added:
			case <-ctx.Done():
			}
		} else if h.followRemovals(ctx) != nil {
			pace.Pause(ctx, sweepRetry) // Others report an engine that is down.
		}
	}
}

// followRemovals returns nil once no logs are kept.
func (h *Hold) followRemovals(ctx context.Context) error {
	// An engine answers before it subscribes, and since covers that gap.
	events, err := h.engine.open(ctx, fmt.Sprintf("/events?since=%d&filters=%s",
		time.Now().Unix(), url.QueryEscape(`{"type":["container"],"event":["destroy"]}`)))
	if err != nil {
		return err
	}
	defer events.Close()
	for id := range h.kept.ids() {
		if err := h.dropIfGone(ctx, id); err != nil {
			return err
		}
	}
	decoder := json.NewDecoder(events)
	for len(h.kept.ids()) > 0 {
		var event struct{ Actor struct{ ID string } }
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if id := event.Actor.ID; h.kept.ids()[id] {
			if err := h.dropIfGone(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropIfGone takes only the engine's own word for it: a proxy in front of the engine may answer 404 too.
func (h *Hold) dropIfGone(ctx context.Context, id string) error {
	_, err := h.engine.inspect(ctx, id)
	if !hasStatus(err, http.StatusNotFound) || !strings.Contains(err.Error(), "No such container") {
		return err
	}
	return errors.Join(os.RemoveAll(h.kept.file(id)), os.RemoveAll(h.kept.file(id)+partSuffix))
}
