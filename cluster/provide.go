package cluster

import (
	"cmp"
	"context"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
)

// provide brings all that the container needs to its node. What is cheap to find wrong comes
// first, and volumes last, since one that has been made there cannot move.
func (c *Cluster) provide(ctx context.Context, e *engine.Engine, job *creation) error {
	if err := locality.Provide(ctx, job.checks, e); err != nil {
		return err
	}
	if err := c.provideImages(ctx, e, job); err != nil {
		return err
	}
	return locality.Provide(ctx, job.ties, e)
}

// provideImages brings the container's image to e, and those that it mounts.
func (c *Cluster) provideImages(ctx context.Context, e *engine.Engine, job *creation) error {
	if c.config.Classic && !job.image.RunsOn(e) {
		if err := job.image.PullOn(ctx, e, job.RegistryAuth); err != nil {
			return err
		}
	}
	localID, err := job.image.Provide(ctx, e)
	if err != nil {
		return err
	}
	if localID != "" {
		job.spec.UseImageID(localID)
	}
	job.spec.ResolveMountedImages(func(ref string) string {
		if err == nil {
			ref, err = job.provideMounted(ctx, e, ref)
		}
		return ref
	})
	return err
}

// provideMounted brings an image to e, and returns what e knows it by.
func (job *creation) provideMounted(ctx context.Context, e *engine.Engine, ref string) (string, error) {
	image, err := job.choose(ref)
	if err != nil {
		return ref, err
	}
	localID, err := image.Provide(ctx, e)
	return cmp.Or(localID, ref), err
}
