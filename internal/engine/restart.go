package engine

import "github.com/docker/docker/api/types/container"

// AwaitsRestart reports whether the container has exited, and will run again when its engine
// restarts, with no manager being asked.
func (s ContainerState) AwaitsRestart() bool { return s.Status == container.StateExited && s.Restarts }

// restartsWithEngine reports whether the engine, when it next starts, would start the container
// if it had exited. A `docker stop` prevents that under the policy unless-stopped only.
func (d *details) restartsWithEngine() bool {
	switch policy := d.HostConfig.RestartPolicy; {
	case policy.IsOnFailure():
		return d.State.ExitCode != 0 && (policy.MaximumRetryCount == 0 || d.RestartCount < policy.MaximumRetryCount)
	case policy.IsUnlessStopped(): // inspect does not tell of a stop, but a restart that failed leaves its error
		return d.State.Error != ""
	default:
		return policy.IsAlways()
	}
}
