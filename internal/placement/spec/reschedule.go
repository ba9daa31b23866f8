package spec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// OnNodeFailure is the policy that has a container rescheduled.
const OnNodeFailure = "on-node-failure"

// Reschedulable reports whether the container asks to be made elsewhere if its node fails.
func (c *Container) Reschedulable() bool { return slices.Contains(c.Reschedule, OnNodeFailure) }

// Fenced reports whether the container must never run on two nodes at once.
func (c *Container) Fenced() bool { return c.Labels[label.Fence] == "true" }

func (c *Container) checkReschedulePolicy() error {
	switch policies := slices.Compact(slices.Clone(c.Reschedule)); {
	case len(policies) > 1:
		return fault.Invalid("too many reschedule policies: %s", strings.Join(policies, ", "))
	case len(policies) == 1 && policies[0] != "off" && policies[0] != OnNodeFailure:
		return fault.Invalid("invalid reschedule policy: %s (use off or %s)", policies[0], OnNodeFailure)
	case c.Reschedulable() && c.Host.AutoRemove:
		return fault.Invalid("conflicting options: --rm and reschedule:%s; a container "+
			"that a failure stops would be removed, not moved", OnNodeFailure)
	}
	if volumes := c.Labels[label.Volumes]; volumes != "" && volumes != label.Disposable {
		return fault.Invalid("label %s can only be %s, not %q", label.Volumes, label.Disposable, volumes)
	}
	return c.readFence()
}

func (c *Container) readFence() error {
	text := c.Labels[label.Fence]
	if text == "" {
		return nil
	}
	fenced, err := strconv.ParseBool(text)
	switch {
	case err != nil:
		return fault.Invalid("label %s must be true or false, not %q", label.Fence, text)
	case fenced && !c.Reschedulable():
		return fault.Invalid("label %s is for a container with reschedule:%s: "+
			"any other is never in two places", label.Fence, OnNodeFailure)
	case fenced && !c.Host.RestartPolicy.IsNone():
		return ErrFencedRestart
	}
	c.setLabel(label.Fence, strconv.FormatBool(fenced)) // Agents look for exactly this spelling.
	return nil
}

// ErrFencedRestart refuses a restart policy for a fenced container.
var ErrFencedRestart = fault.Invalid("conflicting options: --restart and label %s; "+
	"the engine would start the container without a lease", label.Fence)
