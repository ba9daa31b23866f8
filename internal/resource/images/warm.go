package images

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	concurrentWarms  = 16
	progressInterval = 200 * time.Millisecond
)

// Warm puts an image on engines, with one line of progress for each. It skips the engines that are unhealthy or
// cannot run the image.
func (p *Provider) Warm(ctx context.Context, ref string, engines []*engine.Engine, progress Progress) error {
	keeper := p.NewKeeper()
	defer keeper.Release()
	choice, err := keeper.Choose(ref)
	if err != nil {
		return err
	}
	if len(choice.Available) == 0 {
		return choice.Missing()
	}
	progress = serialized(progress)
	return fanout.Each(engines, concurrentWarms, func(e *engine.Engine) error {
		image := choice.BestFor(e) // asked only once, since a node's platforms can change
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !e.Healthy():
			return progress(nodeStatus(e, "Skipped: the node is not healthy"))
		case choice.SatisfiedOn(e):
			return progress(nodeStatus(e, "Already there"))
		case image == nil:
			platform := e.Status().Platforms[0]
			return progress(nodeStatus(e, "Skipped: no image for %[1]s (docker pull --platform %[1]s)", platform))
		}
		if err := choice.provideWithProgress(ctx, e, image.Identity, progress); err != nil {
			_ = progress(nodeStatus(e, "Failed")) // the cause follows, unless the client has gone
			return fmt.Errorf("%s: %w", e.Name(), err)
		}
		return progress(nodeStatus(e, "Copied"))
	})
}

func (c *Choice) provideWithProgress(
	ctx context.Context, e *engine.Engine, image catalog.Identity, progress Progress,
) error {
	if err := progress(nodeStatus(e, "Waiting")); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		_, err := c.Provide(ctx, e)
		done <- err
	}()
	for tick := time.Tick(progressInterval); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
		}
		if copied := c.provider.copier.progress(image, e); copied != nil {
			// This fails only if the client has gone, which ends ctx and with it Provide.
			_ = progress(rawjson.Encode(jsonmessage.JSONMessage{ID: e.Name(), Status: "Copying", Progress: copied}))
		}
	}
}
