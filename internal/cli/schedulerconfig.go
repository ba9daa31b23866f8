package cli

import (
	"fmt"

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
