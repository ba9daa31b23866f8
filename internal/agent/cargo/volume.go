package cargo

import (
	"context"
	"fmt"
	"net/url"
	"os"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/agent/tree"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// A volume travels in three parts: its engine's remap, its tree, and its digest once that is known to have held.

type volume struct {
	Driver, Mountpoint string
	Options, Labels    map[string]string

	remap string
}

// findVolume fails unless the volume is a plain folder that the agent can see.
func (h *Hold) findVolume(ctx context.Context, name string) (volume, error) {
	v, err := get[volume](ctx, h.engine, "/volumes/"+url.PathEscape(name))
	if err != nil {
		return v, err
	}
	if v.Driver != "local" || v.Options["device"] != "" {
		return v, fmt.Errorf("volume %s is not a plain local one: its files are its driver's, or a device's", name)
	}
	info, err := h.engine.info(ctx)
	if err != nil {
		return v, err
	}
	v.remap = info.remap()
	folder, err := os.Stat(v.Mountpoint)
	if err == nil && (!folder.IsDir() || !hostpath.Within(v.Mountpoint, info.DockerRootDir)) {
		err = fmt.Errorf("%s is not a folder in it", v.Mountpoint)
	}
	if err != nil {
		return v, fmt.Errorf("the agent cannot see its host's files: run it as root, where it can see %s: %w",
			info.DockerRootDir, err)
	}
	return v, nil
}

func (h *Hold) weighVolume(ctx context.Context, name string, limit int64) (Weight, error) {
	v, err := h.findVolume(ctx, name)
	if err != nil {
		return Weight{}, err
	}
	summary, err := tree.Summarize(ctx, v.Mountpoint, limit)
	return Weight{Bytes: summary.Bytes, Digest: summary.Digest}, err
}

func (h *Hold) sendVolume(ctx context.Context, name string, out PartWriter) error {
	v, err := h.findVolume(ctx, name)
	if err != nil {
		return err
	}
	if err := writeDocument(out, v.remap); err != nil {
		return err
	}
	sent, err := tree.Send(ctx, v.Mountpoint, out)
	if err != nil {
		return err
	}
	if err := out.EndPart(); err != nil {
		return err
	}
	now, err := tree.Summarize(ctx, v.Mountpoint, 0) // The target flushes meanwhile.
	if err != nil {
		return err
	}
	if now.Digest != sent.Digest {
		return fmt.Errorf("volume %s changed while it was copied", name)
	}
	return writeDocument(out, sent.Digest)
}

func (h *Hold) receiveVolume(ctx context.Context, name, move string, in PartReader) (digest string, err error) {
	v, err := h.findVolume(ctx, name)
	if err != nil {
		return "", err
	}
	if move == "" || v.Labels[label.Move] != move {
		return "", fmt.Errorf("volume %s was not made for this move, so it is left alone", name)
	}
	remap, err := readDocument[string](in)
	if err != nil {
		return "", err
	}
	if remap != v.remap {
		return "", fmt.Errorf("containers would see other owners in volume %s: the engines differ in userns-remap, "+
			"with root as %.40q on the source and %q here", name, remap, v.remap)
	}
	if err := tree.Receive(ctx, v.Mountpoint, in); err != nil {
		return "", err
	}
	if err := in.EndPart(); err != nil {
		return "", err
	}
	return readDocument[string](in)
}
