package simengine

import (
	"maps"
	"net/http"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

func (r *runner) delete(c *call, ctr *storedContainer) error {
	switch {
	case !ctr.running():
	case c.flag("force"):
		r.signal(ctr, sigKill)
	case ctr.state == container.StatePaused:
		return refuse(http.StatusConflict, r.dialect.removePaused, c.name, ctr.id)
	default:
		return refuse(http.StatusConflict, r.dialect.removeRunning, c.name, ctr.id)
	}
	r.remove(ctr)
	if c.flag("v") || ctr.host.AutoRemove {
		r.volumes.removeAnonymous(ctr)
	}
	return c.replyEmpty(http.StatusNoContent)
}

func (r *runner) autoRemove(ctr *storedContainer) {
	if ctr.host.AutoRemove && !ctr.running() {
		r.remove(ctr)
		r.volumes.removeAnonymous(ctr)
	}
}

func (r *runner) remove(ctr *storedContainer) {
	delete(r.index.byID, ctr.id)
	delete(r.index.byName, ctr.name)
	maps.DeleteFunc(r.execs.byID, func(_ string, x *exec) bool { return x.ctr == ctr })
	if ctr.layer != "" {
		r.disk.removeFolder(ctr.layer)
	}
	ctr.resetStdin()
	ctr.removed = true
	ctr.notify()
	r.events.emitContainer(ctr, events.ActionDestroy, nil)
}

func (r *runner) prune(c *call) error {
	selected, err := parsePrune(c, "until")
	if err != nil {
		return err
	}
	var report container.PruneReport
	for _, ctr := range r.index.newestFirst() {
		if !ctr.running() && selected.matches(ctr.created, ctr.config.Labels) {
			r.remove(ctr)
			report.ContainersDeleted = append(report.ContainersDeleted, ctr.id)
		}
	}
	r.events.emit(events.ContainerEventType, events.ActionPrune, "", attributes{"reclaimed": "0"})
	return c.reply(http.StatusOK, report)
}
