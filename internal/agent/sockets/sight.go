package sockets

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ErrOutOfSight means that the engine could not mount a socket that the agent made.
var ErrOutOfSight = errors.New("its engine does not see its data folder, as when the agent runs in a container")

// CheckSight fails with ErrOutOfSight unless the engine and the agent see the same files. Any other error means that
// the engine has not said. Once it has, it is not asked again.
func (k *Keeper) CheckSight(ctx context.Context) error {
	shared := k.sharesFiles.Load()
	if shared == nil {
		found, err := k.findSharedFiles(ctx)
		if err != nil {
			return err
		}
		if shared = &found; k.sharesFiles.Swap(shared) == nil && !found {
			k.config.Log.Info("The engine and the agent see different files, " +
				"so a container here that mounts the Docker socket gets this engine's, and not the cluster's")
		}
	}
	if !*shared {
		return ErrOutOfSight
	}
	return nil
}

func (k *Keeper) findSharedFiles(ctx context.Context) (bool, error) {
	info, err := get[struct{ DockerRootDir string }](ctx, k, "/info")
	if err != nil {
		return false, err
	}
	// An agent that is not root may be refused a look, which says nothing against it.
	if root := hostpath.Describe(ctx, info.DockerRootDir, hostpath.Existence); root.Known && !root.Exists() {
		return false, nil
	}
	if k.config.EngineSocket == "" {
		return true, nil
	}
	// The engine may yet have another folder at that path, as in a snap, or be a user's and have no right to enter it.
	probe, err := os.CreateTemp(filepath.Dir(k.config.Folder), ".probe-")
	if err != nil {
		return false, err
	}
	defer func() { _, _ = probe.Close(), os.Remove(probe.Name()) }()
	return k.engineFinds(ctx, probe.Name())
}

// engineFinds reports whether the engine could mount path. Its API has no such question, but a create checks its mounts
// before its image. So this asks for a container of an image that cannot exist, and reads why it is refused.
func (k *Keeper) engineFinds(ctx context.Context, path string) (bool, error) {
	type mount struct{ Type, Source, Target string }
	var create struct {
		Image      string
		HostConfig struct{ Mounts []mount }
	}
	create.Image = "sha256:" + strings.Repeat("0", 64)
	create.HostConfig.Mounts = []mount{{"bind", path, "/probe"}}
	err := k.post(ctx, "/containers/create", rawjson.Encode(create))
	if isRefusal(err) {
		return !hasStatus(err, http.StatusBadRequest) || !strings.Contains(err.Error(), path), nil
	}
	return err == nil, err
}
