// Package carrier reads and writes a volume's files through the Engine API alone.
//
// An engine archives only what a container mounts. A carrier is such a container,
// of an empty image, and is never started: it needs no agent and no registry, and
// works on any platform.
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
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// folder is where a carrier mounts its volume, and so begins each path in an archive.
const folder = "volume"

// emptyArchive is a tar file with nothing but its end.
var emptyArchive [1024]byte

// Carrier names a carrier, whether or not it exists.
type Carrier struct {
	Engine *engine.Engine
	// Name is that of both the container and its image.
	Name string
}

// Create makes the carrier. An engine makes a volume that is missing, and then gives
// it the labels, by which the caller can tell.
func (c Carrier) Create(ctx context.Context, volume string, labels map[string]string) error {
	if err := c.importImage(ctx); err != nil {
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
	// Now, since an engine lets no container be inspected while it is being archived.
	return c.Engine.Refresh(ctx, created.Get("Id").Str)
}

func (c Carrier) importImage(ctx context.Context) error {
	_, err := c.Engine.Fetch(ctx, engine.Call{
		Method: http.MethodPost,
		Path:   "/images/create",
		Query:  url.Values{"fromSrc": {"-"}, "repo": {c.Name}, "tag": {"latest"}},
		Header: http.Header{"Content-Type": {"application/x-tar"}},
		Body:   bytes.NewReader(emptyArchive[:]),
	})
	return err // a failure within the stream shows as a missing image
}

// Remove removes as much of the carrier as exists, and leaves its volume.
func (c Carrier) Remove(ctx context.Context) error {
	for _, path := range []string{"/containers/", "/images/"} {
		if _, err := c.Engine.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: path + c.Name}); err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("remove %s from %s: %w", c.Name, c.Engine.Name(), err)
		}
	}
	if err := c.Engine.Relist(ctx); err != nil {
		return err
	}
	return c.Engine.RefreshImages(ctx)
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
		Query:  url.Values{"path": {"/"}}, // from above, so that the root folder gets its owner and mode too
		Header: http.Header{"Content-Type": {"application/x-tar"}},
		Body:   io.TeeReader(archive, meter),
	})
	if err != nil {
		return fmt.Errorf("copy the files from %s to %s: %w", from.Engine.Name(), to.Engine.Name(), err)
	}
	return resp.Body.Close()
}
