package move

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// removeCarriers clears up after a move that the first release began. That release reached a volume through a container
// and an empty image on each of the two nodes, and the container would keep the volume from being removed.
func (c clearing) removeCarriers(ctx context.Context, row store.Home) error {
	prefix := "shoal-move-" + row.Move.ID
	return cmp.Or(removeCarrier(ctx, c.source, prefix+"-source"), removeCarrier(ctx, c.target, prefix+"-target"))
}

func removeCarrier(ctx context.Context, e *view.Engine, name string) error {
	isCarriers := func(image *view.Image) bool { return slices.Contains(image.Tags, name+":latest") }
	if e == nil || !slices.ContainsFunc(e.Mirror.Images(), isCarriers) {
		return nil
	}
	for _, path := range []string{"/containers/", "/images/"} {
		_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: path + name})
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
	}
	return cmp.Or(e.Mirror.Relist(ctx), e.Mirror.RefreshImages(ctx))
}
