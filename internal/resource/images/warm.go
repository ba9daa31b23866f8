package images

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	concurrentWarms = 16
	meterInterval   = 200 * time.Millisecond
)

// Warm puts an image on engines, with one line of progress for each. It passes
// over those that are away or could not run it.
func (s *Service) Warm(ctx context.Context, ref string, engines []*engine.Engine, progress Progress) error {
	keeper := s.NewKeeper()
	defer keeper.Release()
	choice, err := keeper.Choose(ref)
	if err != nil {
		return err
	}
	if len(choice.candidates) == 0 {
		return choice.Missing()
	}
	progress = serialized(progress)
	return fanout.Each(engines, concurrentWarms, func(e *engine.Engine) error {
		image := choice.runnableOn(e) // once, since a node's platforms can change
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !e.Healthy():
			return progress(nodeStatus(e, "Skipped: the node is not healthy"))
		case choice.satisfiedOn(e):
			return progress(nodeStatus(e, "Already there"))
		case image == nil:
			return progress(nodeStatus(e, "Skipped: no image for %[1]s (docker pull --platform %[1]s)", e.Status().Platforms[0]))
		}
		if err := s.warm(ctx, choice, image, e, progress); err != nil {
			_ = progress(nodeStatus(e, "Failed")) // the cause follows, unless the client has gone
			return fmt.Errorf("%s: %w", e.Name(), err)
		}
		return progress(nodeStatus(e, "Copied"))
	})
}

func (s *Service) warm(ctx context.Context, choice *Choice, image *candidate, e *engine.Engine, progress Progress) error {
	if err := progress(nodeStatus(e, "Waiting")); err != nil {
		return err
	}
	key := transferOf(image.identity, e)
	done := make(chan error, 1)
	go func() {
		_, err := choice.Provide(ctx, e)
		done <- err
	}()
	for tick := time.Tick(meterInterval); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
		}
		if reading := s.reading(key); reading != nil {
			// A client that has gone ends ctx, and with it Provide.
			_ = progress(rawjson.Encode(jsonmessage.JSONMessage{ID: e.Name(), Status: "Copying", Progress: reading}))
		}
	}
}
