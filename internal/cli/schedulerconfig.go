package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/cli/schedconfig"
	"github.com/shoal-cluster/shoal/scheduler"
)

// withSchedulerFile lays the file of --scheduler-config, if there is one, over config.
func withSchedulerFile(path string, config scheduler.Config) (scheduler.Config, error) {
	if path == "" {
		return config, nil
	}
	config, err := schedconfig.Load(path, config)
	if err != nil {
		return config, fmt.Errorf("--scheduler-config: %w", err)
	}
	return config, nil
}

// newScheduler returns the scheduler that the flags describe, with their file as it is now.
func (f *clusterFlags) newScheduler() (*scheduler.Scheduler, error) {
	config, err := withSchedulerFile(f.schedulerFile, f.scheduler)
	if err != nil {
		return nil, err
	}
	s, err := scheduler.New(config)
	if err != nil {
		return nil, fmt.Errorf("--filter: %w", err) // all else has been checked
	}
	return s, nil
}

// reloadOnHangup returns the part that reads the scheduler's file again at each SIGHUP.
// The signal is caught from now on, so none is missed once the manager has said that it is ready.
func (c *manageCommand) reloadOnHangup(engines *cluster.Cluster) part {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return func(ctx context.Context) error {
		defer signal.Stop(hangups)
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-hangups:
				c.reload(engines)
			}
		}
	}
}

func (c *manageCommand) reload(engines *cluster.Cluster) {
	s, err := c.cluster.newScheduler()
	if err != nil {
		c.log.WithError(err).Error("Keeping the scheduler's old settings")
		return
	}
	engines.SetScheduler(s)
	c.log.WithField("file", c.cluster.schedulerFile).Info("Reloaded the scheduler's settings")
}
