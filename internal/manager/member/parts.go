package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// A part is a piece of a running node. It returns once its context has ended
// and it has stopped, or earlier if it fails or has nothing left to do.
type part func(context.Context) error

// runParts runs all the parts until ctx ends or one fails. It then stops them
// one at a time from last to first, so each can rely on those before it.
func runParts(ctx context.Context, parts ...part) error {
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

// surviveHangups keeps SIGHUP from ending the process until stop is called. Reloads and
// log rotation send that signal, and systemd does not restart a service that died of it.
func surviveHangups() (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return func() { signal.Stop(hangups) }
}

// shutdownFlag is --shutdown-timeout.
type shutdownFlag struct{ shutdownTimeout time.Duration }

func (f *shutdownFlag) register(flags *pflag.FlagSet) {
	flags.DurationVar(&f.shutdownTimeout, "shutdown-timeout", 30*time.Second, "how long requests in flight may take to finish after SIGTERM")
}

func (f *shutdownFlag) check() error {
	if f.shutdownTimeout < 0 {
		return errors.New("--shutdown-timeout cannot be negative")
	}
	return nil
}
