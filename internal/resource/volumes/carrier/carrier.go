// Package carrier reads and writes a volume's files through the Engine API alone.
//
// An engine archives only files that a container mounts. A carrier is such a container. It has an empty image and
// is never started, so it needs no agent and no registry, and works on any platform.
package carrier

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// folder is where a carrier mounts its volume. Every path in an archive begins with it.
const folder = "volume"

// emptyArchive is a tar file with no entries.
var emptyArchive [1024]byte

// Carrier names a carrier, whether or not it exists.
type Carrier struct {
	Engine *view.Engine
	// Name is that of both the container and its image.
	Name string
}

// Create creates the carrier. If the volume is missing, the engine creates it with the given labels, so the caller
// can tell afterwards that this has happened.
func (c Carrier) Create(ctx context.Context, volume string, labels map[string]string) error {
	// A failure that is reported inside the import's stream shows below, as a missing image.
	_, err := c.Engine.Fetch(ctx, engine.Call{
		Method: http.MethodPost,
		Path:   "/images/create",
		Query:  url.Values{"fromSrc": {"-"}, "repo": {c.Name}, "tag": {"latest"}},
		Header: http.Header{"Content-Type": {"application/x-tar"}},
		Body:   bytes.NewReader(emptyArchive[:]),
	})
	if err != nil {
		return fmt.Errorf("import an empty image on %s: %w", c.Engine.Name(), err)
	}
	request := container.CreateRequest{
		Config: &container.Config{Image: c.Name, Cmd: []string{"never-started"}},
		HostConfig: &container.HostConfig{NetworkMode: network.NetworkNone, Mounts: []mount.Mount{{
			Type: mount.TypeVolume, Source: volume, Target: "/" + folder,
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: labels},
		}}},
	}
	call := engine.Call{Method: http.MethodPost, Path: "/containers/create", Query: url.Values{"name": {c.Name}}}
	created, err := c.Engine.FetchJSON(ctx, call.WithJSON(rawjson.Encode(request)))
	if err != nil {
		return fmt.Errorf("create container %s on %s: %w", c.Name, c.Engine.Name(), err)
	}
	// Read it now, because an engine does not answer an inspect of a container that is being archived.
	return c.Engine.Mirror.Refresh(ctx, created.Get("Id").Str)
}

// Remove removes as much of the carrier as exists, and leaves its volume.
func (c Carrier) Remove(ctx context.Context) error {
	for _, path := range []string{"/containers/", "/images/"} {
		_, err := c.Engine.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: path + c.Name})
		if err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("remove %s from %s: %w", c.Name, c.Engine.Name(), err)
		}
	}
	if err := c.Engine.Mirror.Relist(ctx); err != nil {
		return err
	}
	return c.Engine.Mirror.RefreshImages(ctx)
}

// open returns the volume's files as a tar stream, with its root folder first.
func (c Carrier) open(ctx context.Context) (io.ReadCloser, error) {
	resp, err := c.Engine.Open(ctx, engine.Call{
		Path:   "/containers/" + c.Name + "/archive",
		Query:  url.Values{"path": {"/" + folder}},
		Header: http.Header{"Accept-Encoding": {"identity"}}, // an engine's gzip is slower than a LAN
	})
	if err != nil {
		return nil, c.cannotRead(err)
	}
	return resp.Body, nil
}

func (c Carrier) cannotRead(err error) error {
	return fmt.Errorf("read the files on %s: %w", c.Engine.Name(), err)
}

// Copy streams the files of one carrier's volume into another's. It writes what
// passes to meter, which must be safe for use from another goroutine.
func Copy(ctx context.Context, from, to Carrier, meter io.Writer) error {
	archive, err := from.open(ctx)
	if err != nil {
		return err
	}
	defer archive.Close()
	resp, err := to.Engine.Open(ctx, engine.Call{
		Method: http.MethodPut,
		Path:   "/containers/" + to.Name + "/archive",
		Query:  url.Values{"path": {"/"}}, // Extract above the root folder, so that it gets its owner and mode too.
		Header: http.Header{"Content-Type": {"application/x-tar"}},
		Body:   io.TeeReader(archive, meter),
	})
	if err != nil {
		return fmt.Errorf("copy the files from %s to %s: %w", from.Engine.Name(), to.Engine.Name(), err)
	}
	return resp.Body.Close()
}
