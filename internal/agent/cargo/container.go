package cargo

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/shoal-cluster/shoal/internal/agent/tree"
)

// A container travels in three parts: the list of its changes, an archive of the changed files, and its logs.

var errRunning = errors.New("the container is running, or was started while it was copied")

func (h *Hold) weighContainer(ctx context.Context, id string, limit int64) (Weight, error) {
	changes, err := h.engine.changes(ctx, id)
	if err != nil {
		return Weight{}, err
	}
	c, err := get[container](ctx, h.engine, containerRoute(id, fmt.Sprint("json?size=", len(changes) > 0)))
	if err != nil {
		return Weight{}, err
	}
	weight := Weight{Empty: len(c.toCarry(changes)) == 0}
	if !weight.Empty {
		weight.Bytes = max(c.SizeRw, 0)
	}
	for m, err := range h.allLogs(ctx, &c) {
		if err != nil {
			return Weight{}, err
		}
		weight.Empty = false
		if weight.Bytes += int64(len(m.text)); limit > 0 && weight.Bytes > limit {
			break
		}
	}
	return weight, nil
}

func (h *Hold) sendContainer(ctx context.Context, id string, skipLogs bool, out PartWriter) error {
	c, err := h.engine.inspect(ctx, id)
	if err != nil {
		return err
	}
	if c.State.Running {
		return errRunning
	}
	if err := h.sendFiles(ctx, c, out); err != nil {
		return err
	}
	if !skipLogs {
		if err := writeMessages(out, h.allLogs(ctx, c)); err != nil {
			return err
		}
	}
	now, err := h.engine.inspect(ctx, id)
	if err != nil {
		return err
	}
	if now.State.Running || !now.State.StartedAt.Equal(c.State.StartedAt) {
		return errRunning
	}
	return out.EndPart()
}

func (h *Hold) receiveContainer(ctx context.Context, id string, in PartReader) error {
	c, err := h.engine.inspect(ctx, id)
	if err != nil {
		return err
	}
	if c.hasRun() {
		return fmt.Errorf("container %.12s has run, so it is no empty copy and is left alone", id)
	}
	changes, err := readDocument[[]change](in)
	if err != nil {
		return err
	}
	if len(changes) > 0 {
		if err := h.receiveFiles(ctx, c, changes, in); err != nil {
			return err
		}
		if err := h.flushEngine(ctx); err != nil {
			return err
		}
	}
	if err := in.EndPart(); err != nil {
		return err
	}
	return h.keepLogs(ctx, c.ID, in)
}

// flushEngine flushes the file system of the engine's root folder, unless the agent cannot see that.
func (h *Hold) flushEngine(ctx context.Context) error {
	info, err := h.engine.info(ctx)
	if err != nil {
		return err
	}
	if err = tree.Flush(info.DockerRootDir); errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return nil
	}
	return err
}
