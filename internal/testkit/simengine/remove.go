package simengine

import (
	"net/http"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

func (e *Engine) deleteContainer(c *call, b *box) error {
	switch {
	case !b.running():
	case c.flag("force"):
		e.signal(b, sigKill)
	case b.state == container.StatePaused:
		return refuse(http.StatusConflict, "cannot remove container %q: container is paused and must be unpaused first", c.name)
	default:
		return refuse(http.StatusConflict,
			"cannot remove container %q: container is running: stop the container before removing or force remove", c.name)
	}
	e.remove(b)
	if c.flag("v") || b.host.AutoRemove {
		e.removeAnonymousVolumes(b)
	}
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) autoRemove(b *box) {
	if b.host.AutoRemove && !b.running() {
		e.remove(b)
		e.removeAnonymousVolumes(b)
	}
}

func (e *Engine) remove(b *box) {
	delete(e.containers, b.id)
	delete(e.names, b.name)
	for id, x := range e.execs {
		if x.box == b {
			delete(e.execs, id)
		}
	}
	b.resetStdin()
	b.removed = true
	b.notify()
	e.emitContainer(b, events.ActionDestroy, nil)
}

func (e *Engine) pruneContainers(c *call) error {
	selected, err := parsePrune(c, "until")
	if err != nil {
		return err
	}
	var report container.PruneReport
	for _, b := range e.newestFirst() {
		if !b.running() && selected.matches(b.created, b.config.Labels) {
			e.remove(b)
			report.ContainersDeleted = append(report.ContainersDeleted, b.id)
		}
	}
	e.emit(events.ContainerEventType, events.ActionPrune, "", attributes{"reclaimed": "0"})
	return c.reply(http.StatusOK, report)
}
