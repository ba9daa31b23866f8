package store

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// machine holds this manager's copy of the state. It is the [raftlog.Machine] to which the log is applied.
type machine struct {
	// formatRose is called before anything of a newer format is applied.
	formatRose func(format int)
	// nodesChanged is announced, under mu, when the nodes may have changed.
	nodesChanged pace.Broadcast

	mu      sync.RWMutex // guards all below
	state   state
	preview *state // if not nil, reads use it in place of state
}

func newMachine() *machine { return &machine{state: newState(), formatRose: func(int) {}} }

func (m *machine) Apply(entry []byte) error {
	var cmd command
	err := decodeStrictly(entry, &cmd)
	if cmd.RaiseFormat != nil {
		m.formatRose(*cmd.RaiseFormat)
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if cmd.isAboutNodes() {
		m.nodesChanged.Announce()
	}
	return m.state.apply(cmd)
}

// Snapshot returns the state as JSON. From format 2 on, a line with the format comes first. That line makes a Shoal
// of format 1 fail, where it would otherwise drop the tables that it does not know.
func (m *machine) Snapshot() ([]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	data, err := m.state.encode()
	if format := *m.state.Format; format > 1 {
		data = append(fmt.Appendln(nil, format), data...)
	}
	return data, err
}

func (m *machine) Restore(snapshot []byte) error {
	line, rest, _ := bytes.Cut(snapshot, []byte("\n"))
	if format, err := strconv.Atoi(string(line)); err == nil {
		if err := checkFormat(format); err != nil {
			return err
		}
		snapshot = rest
	}
	restored, err := decodeState(snapshot)
	if err != nil {
		return err
	}
	m.formatRose(*restored.Format)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = restored
	m.nodesChanged.Announce()
	return nil
}

func (m *machine) EndPreview() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.preview = nil
	m.nodesChanged.Announce()
}
