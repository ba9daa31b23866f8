package store

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"sync"
)

// machine holds this manager's copy of the state. It is the [raftlog.Machine] to which the log is applied.
type machine struct {
	// formatRose is called before anything of a newer format is applied.
	formatRose func(format int)

	mu           sync.RWMutex // guards all below
	state        state
	preview      *state        // if not nil, reads use it in place of state
	nodesChanged chan struct{} // closed and replaced when the nodes may have changed
}

func newMachine() *machine {
	return &machine{state: newState(), formatRose: func(int) {}, nodesChanged: make(chan struct{})}
}

func (m *machine) read(look func(state)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	look(*cmp.Or(m.preview, &m.state))
}

func (m *machine) format() (format int) {
	m.read(func(st state) { format = *st.Format })
	return format
}

// announceNodes wakes those who wait for a change of the nodes. The caller holds m.mu.
func (m *machine) announceNodes() {
	close(m.nodesChanged)
	m.nodesChanged = make(chan struct{})
}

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
		m.announceNodes()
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
	m.announceNodes()
	return nil
}

func (m *machine) EndPreview() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.preview = nil
	m.announceNodes()
}
