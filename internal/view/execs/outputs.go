package execs

import (
	"os"
	"path/filepath"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// Ending is how an exec's output to a client has ended.
type Ending int

const (
	// Unseen means that the client has not come to the end, or has left before it.
	Unseen Ending = iota
	// Whole means that the output looked complete.
	Whole
	// Cut means that the output was cut off.
	Cut
)

// Outputs remembers how each output ended, until its client asks. A slow client may ask only after the manager has
// restarted, which cuts all outputs. So each output has a mark on disk from when it begins until it is known not to
// have been cut. It is safe for concurrent use.
type Outputs struct {
	dir     string // has a link for each mark, from the exec's ID to the client's name
	endings *lru.Cache[output, Ending]
}

type output struct{ execID, client string }

// OpenOutputs counts each mark that is left in dir as a cut output. If dir is empty or cannot be written, endings are
// remembered only until the process exits.
func OpenOutputs(dir string) *Outputs {
	o := &Outputs{dir: dir}
	// This fails only for a size below 1.
	o.endings, _ = lru.NewWithEvict(maxRemembered, func(out output, _ Ending) { o.unmark(out.execID) })
	_ = os.Mkdir(dir, 0o700)
	marks, _ := os.ReadDir(dir)
	for _, mark := range marks {
		if client, err := os.Readlink(o.mark(mark.Name())); err == nil {
			o.endings.Add(output{mark.Name(), client}, Cut)
		}
	}
	return o
}

// Begin is called before a client gets an exec's output. The caller calls end once, when the output has ended.
func (o *Outputs) Begin(execID, client string) (end func(Ending)) {
	_ = os.Symlink(client, o.mark(execID))
	return func(ending Ending) {
		if ending != Cut {
			o.unmark(execID)
		}
		if ending != Unseen {
			o.endings.Add(output{execID, client}, ending)
		}
	}
}

// Take returns how an output has ended, and forgets it.
func (o *Outputs) Take(execID, client string) Ending {
	ending, _ := o.endings.Peek(output{execID, client})
	if ending != Unseen {
		o.endings.Remove(output{execID, client})
	}
	return ending
}

// mark returns the path of an exec's mark. If the exec cannot have one, it returns "", on which every file operation
// fails.
func (o *Outputs) mark(execID string) string {
	if o.dir == "" || !engine.IsID(execID) {
		return ""
	}
	return filepath.Join(o.dir, execID)
}

func (o *Outputs) unmark(execID string) { _ = os.Remove(o.mark(execID)) }
