package member

import (
	"context"
	"errors"
	"slices"
)

// A Part is one concurrent activity of an agent or a manager. It returns when its context has
// ended and it has stopped, or earlier if it fails or has nothing left to do.
type Part func(context.Context) error

// RunParts runs all the parts until ctx ends or one fails. It then stops them
// one at a time from last to first, so that each can rely on those before it.
// An errgroup does not serve, because it cancels all of its goroutines at once.
func RunParts(ctx context.Context, parts ...Part) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()

	var stops []func() error
	for _, run := range parts {
		own, cancel := context.WithCancel(context.WithoutCancel(ctx))
		result := make(chan error, 1)
		go func() {
			err := run(own)
			if err != nil {
				fail()
			}
			result <- err
		}()
		stops = append(stops, func() error {
			cancel()
			return <-result
		})
	}

	<-ctx.Done()
	var errs []error
	for _, stop := range slices.Backward(stops) {
		if err := stop(); !errors.Is(err, context.Canceled) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
