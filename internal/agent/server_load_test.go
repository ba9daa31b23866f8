package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

// machine has a quarter of its memory in use, and a clock that is simulated.
type machine struct {
	meter loadMeter
	t     *testing.T

	files sync.Mutex
	proc  fstest.MapFS
}

func (m *machine) Open(name string) (fs.File, error) {
	m.files.Lock()
	defer m.files.Unlock()
	return m.proc.Open(name)
}

func simulate(t *testing.T, test func(*machine)) {
	t.Helper()
	// Go 1.26 crashes under -race if two threads fire a bubble's timers.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, proc: fstest.MapFS{}}
		m.meter.proc = m
		m.write("meminfo", "MemTotal:    4000 kB\nMemFree:     100 kB\nMemAvailable:    3000 kB\n")
		m.spent(1000, 1000)
		test(m)
	})
}

func (m *machine) write(name, text string) {
	m.files.Lock()
	defer m.files.Unlock()
	m.proc[name] = &fstest.MapFile{Data: []byte(text)}
}

func (m *machine) spent(user, idle int) {
	m.write("stat", fmt.Sprintf("cpu  %d 0 0 %d 0 0 0 0 0 0\ncpu0 1 1 1 1 1 1 1 1 1 1\n", user, idle))
}

// read expects a reading that takes so long. Meanwhile runs once the meter waits.
func (m *machine) read(cpu float64, takes time.Duration, meanwhile func()) {
	m.t.Helper()
	start, done := time.Now(), make(chan struct{})
	go func() {
		defer close(done)
		got, err := m.meter.read(m.t.Context())
		if want := (Load{CPU: cpu, Memory: 0.25}); err != nil || got != want || time.Since(start) != takes {
			m.t.Errorf("read %v, %v in %s; want %v in %s", got, err, time.Since(start), want, takes)
		}
	}()
	synctest.Wait()
	meanwhile()
	<-done
}

func nothing() {}

func TestWhichTimeIsBusy(t *testing.T) {
	simulate(t, func(m *machine) {
		// Busy: 1+2+3+4+5+15 = 30. Idle and iowait: 60+30 = 90. Guests are part of user already.
		m.read(0.25, shortestSpan, func() { m.write("stat", "cpu  1001 2 3 1060 30 4 5 15 500 500\n") })
	})
}

func TestSpanOfAReading(t *testing.T) {
	simulate(t, func(m *machine) {
		m.read(0, shortestSpan, nothing) // no tick at all

		<-time.After(10 * time.Second)
		m.spent(1300, 1100)
		m.read(0.75, 0, nothing) // 300 of 400 since the last reading

		<-time.After(shortestSpan / 5)
		m.read(0.5, shortestSpan*4/5, func() { m.spent(1310, 1110) })

		<-time.After(longestSpan + time.Second)
		m.spent(9000, 1110) // too long ago to count
		m.read(0.1, shortestSpan, func() { m.spent(9001, 1119) })
	})
}

func TestCountersThatGoBack(t *testing.T) {
	simulate(t, func(m *machine) {
		m.read(1, shortestSpan, func() { m.spent(1010, 995) })
		m.read(0, shortestSpan, func() { m.spent(900, 1100) })
	})
}

func TestReadEndsWithItsContext(t *testing.T) {
	simulate(t, func(m *machine) {
		ctx, cancel := context.WithTimeout(m.t.Context(), shortestSpan/2)
		defer cancel()
		if _, err := m.meter.read(ctx); !errors.Is(err, context.DeadlineExceeded) {
			m.t.Errorf("got %v, want the context's error", err)
		}
	})
}

func TestUnfitProc(t *testing.T) {
	for _, tc := range []struct {
		spoil func(*machine)
		want  string
	}{
		{func(m *machine) { clear(m.proc) }, "read /proc"},
		{func(m *machine) { m.write("stat", "cpu  1 2 3 4\n") }, "no line for all CPUs"},
		{func(m *machine) { m.write("meminfo", "MemTotal: 4000 kB\n") }, "lacks MemTotal or MemAvailable"},
		{func(m *machine) { m.write("meminfo", "MemTotal: 0 kB\nMemAvailable: 0 kB\n") }, "lacks MemTotal or MemAvailable"},
	} {
		simulate(t, func(m *machine) {
			tc.spoil(m)
			if _, err := m.meter.read(m.t.Context()); err == nil || !strings.Contains(err.Error(), tc.want) {
				m.t.Errorf("got %v, want an error with %q", err, tc.want)
			}
		})
	}
}

func TestMoreMemoryAvailableThanThereIs(t *testing.T) {
	simulate(t, func(m *machine) {
		m.write("meminfo", "MemTotal: 4000 kB\nMemAvailable: 5000 kB\n") // as a container's emulated /proc may say
		if got, err := m.meter.read(m.t.Context()); err != nil || got.Memory != 0 {
			m.t.Errorf("read %v, %v; want no memory in use", got, err)
		}
	})
}

func TestLoad(t *testing.T) {
	authority, client := newCluster()
	ask := func(engine *Engine, proc fstest.MapFS) (Load, error) {
		agent := startAgent(t, Config{Token: authority.Token(), Engine: engine, Proc: proc})
		return client.Load(t.Context(), agent.id, agent.addr)
	}
	// Measuring never dials the engine.
	local, distant := must(ParseEngine("unix://"+t.TempDir()+"/e")), must(ParseEngine("tcp://engine.invalid:2375"))
	proc := fstest.MapFS{
		"stat":    {Data: []byte("cpu  1 0 0 1 0 0 0 0\n")},
		"meminfo": {Data: []byte("MemTotal: 4 kB\nMemAvailable: 1 kB\n")},
	}

	if got, err := ask(local, proc); err != nil || got != (Load{Memory: 0.75}) {
		t.Errorf("got %v, %v; want three quarters of the memory in use", got, err)
	}
	_, err := ask(local, fstest.MapFS{})
	wantError(t, err, "501")
	for _, engine := range []*Engine{distant, nil} {
		_, err = ask(engine, proc)
		wantError(t, err, "501")
	}
}
