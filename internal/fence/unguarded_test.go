package fence

import (
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"testing/fstest"
	"time"
)

// leave has the agent begin its exit, and returns whether it has finished.
func (w *world) leave() (hasLeft func() bool) {
	var left bool
	go func() {
		w.guard.Leave()
		w.set(&left, true)
	}()
	return func() bool { return w.get(&left) }
}

func TestLeavingAgentWarnsThePrimary(t *testing.T) {
	for _, hostStops := range []bool{false, true} {
		inWorld(t, func(w *world, leases *Leases) {
			w.guard.hostStops = func() bool { return hostStops }
			hasLeft := w.leave()
			w.keepRenewing(leases, time.Second)
			w.expect("left before the primary has shown that it knows", hasLeft(), false)
			w.keepRenewing(leases, 2*time.Second)
			w.expect("left", hasLeft(), true)
			w.expectRunning("once it has left", true)
			w.expect("unguarded", w.unguarded, !hostStops)

			w.agentGone = true
			w.keepRenewing(leases, time.Second)
			w.expect("unguarded once it is gone", w.unguarded, !hostStops)
		})
	}
}

func TestLeavingAgentThatIsCutOffKillsFirst(t *testing.T) {
	inWorld(t, func(w *world, _ *Leases) {
		hasLeft := w.leave()
		time.Sleep(Lease - time.Second)
		w.expect("left within the lease", hasLeft(), false)
		time.Sleep(2 * time.Second)
		w.expect("left", hasLeft(), true)
		w.expectRunning("once it has left", false)
	})
}

func TestWhatLeavesAContainerUnguarded(t *testing.T) {
	inWorld(t, func(w *world, leases *Leases) {
		for name, fault := range map[string]*bool{"a crash of its agent": &w.agentGone, "a hung engine": &w.hanging, "a stopped engine": &w.refusing} {
			w.set(fault, true)
			w.keepRenewing(leases, time.Second)
			w.cut = true
			w.keepRenewing(leases, time.Second)
			w.expect("unguarded after "+name+" and a cut", w.unguarded, true)

			w.set(fault, false)
			w.cut = false
			w.keepRenewing(leases, time.Second)
			w.expect("unguarded when "+name+" is over", w.unguarded, false)
		}
		w.cut = true
		w.keepRenewing(leases, time.Second)
		w.expect("unguarded after a cut alone", w.unguarded, false)
	})
}

func TestAgentKillsWhatAHungEngineDoesNot(t *testing.T) {
	proc := fstest.MapFS{}
	start := func(cgroup string) *exec.Cmd {
		process := exec.CommandContext(t.Context(), "sleep", "60")
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		proc[strconv.Itoa(process.Process.Pid)+"/cgroup"] = &fstest.MapFile{Data: []byte("0::" + cgroup + "\n")}
		return process
	}
	inside, outside := start("/system.slice/docker-"+box+".scope"), start("/system.slice/cron.service")

	inWorld(t, func(w *world, leases *Leases) {
		w.guard.proc = proc
		w.set(&w.hanging, true)
		w.renew(leases)
		w.expect("unguarded", w.unguarded, false)
		time.Sleep(Lease + margin - 2*enginePatience)
		w.expect("reported", len(w.guard.Accept(Grant{}).Stopped) == 1, true)
	})
	_ = outside.Process.Signal(syscall.SIGTERM) // its end tells whether this was the first signal
	for process, want := range map[*exec.Cmd]string{inside: "signal: killed", outside: "signal: terminated"} {
		if err := process.Wait(); err == nil || err.Error() != want {
			t.Errorf("a process ended with %v, want %s", err, want)
		}
	}
}
