package roster

import (
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// Ask puts a question to every healthy engine. It returns those that did not answer, with those
// that are down. An engine that has never been read, or counts as another node, is left out.
func (r *Roster) Ask(answers func(*engine.Engine) bool) (silent []*engine.Engine) {
	silent, _ = fanout.Map(r.All(), Concurrency, func(e *engine.Engine) (*engine.Engine, error) {
		if s := e.Status(); s.State == engine.Pending || s.Duplicate || s.State == engine.Healthy && answers(e) {
			return nil, nil
		}
		return e, nil
	})
	return slices.DeleteFunc(silent, func(e *engine.Engine) bool { return e == nil })
}
