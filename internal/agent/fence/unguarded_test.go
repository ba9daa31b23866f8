package fence

import (
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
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
		for name, fault := range map[string]*bool{
			"a crash of its agent": &w.agentGone, "a hung engine": &w.hanging, "a stopped engine": &w.refusing,
		} {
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

func TestWhatLeavesAContainerGuarded(t *testing.T) {
	for name, happen := range map[string]func(*world, *Leases){
		"its engine is stopped, and then its host": func(w *world, leases *Leases) {
			w.set(&w.refusing, true)
			w.guard.hostStops = func() bool { return true }
			w.leave()
			w.keepRenewing(leases, 3*time.Second)
			w.agentGone = true
		},
		"it ends with its engine": func(w *world, leases *Leases) {
			w.guard.proc = procWith(map[int]string{os.Getpid(): "/docker/" + box})
			w.renew(leases)
			w.guard.proc = procWith(nil)
			w.set(&w.refusing, true)
		},
		"its host boots after a long silence": func(w *world, leases *Leases) {
			w.cut = true
			w.keepRenewing(leases, 2*Lease)
			w.cut, w.agentGone = false, true
		},
		"an agent of the first release exits": func(w *world, leases *Leases) {
			leases.holders[nodeID].last.HostStays = false
			w.agentGone = true
		},
	} {
		inWorld(t, func(w *world, leases *Leases) {
			happen(w, leases)
			w.keepRenewing(leases, 2*time.Second)
			w.expect("unguarded when "+name, w.unguarded, false)
		})
	}
}

// procWith returns a /proc of this PID namespace, whose processes are in the given cgroups.
func procWith(cgroups map[int]string) fstest.MapFS {
	proc := fstest.MapFS{"self": {Mode: fs.ModeSymlink, Data: []byte(strconv.Itoa(os.Getpid()))}}
	for pid, cgroup := range cgroups {
		proc[strconv.Itoa(pid)+"/cgroup"] = &fstest.MapFile{Data: []byte("0::" + cgroup + "\n")}
	}
	return proc
}

func TestWhichProcessesAreAContainers(t *testing.T) {
	for cgroup, want := range map[string]bool{
		"/docker/" + box:                                              true,
		"/docker/" + box + "/init.scope":                              true,
		"/system.slice/docker-" + box + ".scope":                      true,
		"/../docker-" + box + ".scope":                                true,
		"/system.slice/containerd.service/system.slice:docker:" + box: true,
		"/system.slice/logs@" + box + ".service":                      false,
		"/system.slice/backup-" + box + ".scope":                      false,
		"/docker/" + strings.Repeat("d", 64):                          false,
	} {
		proc := procWith(map[int]string{os.Getpid(): cgroup})
		guard := &Guard{proc: proc}
		if got := guard.signal([]string{box}, 0)[box]; got != want {
			t.Errorf("%s: %t, want %t", cgroup, got, want)
		}
		if delete(proc, "self"); len(guard.signal([]string{box}, 0)) > 0 {
			t.Errorf("%s: a PID of another namespace was signalled", cgroup)
		}
	}
}

func TestAgentKillsWhatAHungEngineDoesNot(t *testing.T) {
	start := func() *exec.Cmd {
		process := exec.CommandContext(t.Context(), "sleep", "60")
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		return process
	}
	inside, outside := start(), start()
	proc := procWith(map[int]string{
		inside.Process.Pid:  "/system.slice/docker-" + box + ".scope",
		outside.Process.Pid: "/system.slice/cron.service",
	})

	inWorld(t, func(w *world, leases *Leases) {
		w.guard.proc = proc
		w.set(&w.hanging, true)
		w.renew(leases)
		w.expect("unguarded", w.unguarded, false)
		time.Sleep(Lease + margin - 2*engineTimeout)
		w.expect("reported", len(w.guard.Accept(Grant{}).Stopped) == 1, true)
	})
	_ = outside.Process.Signal(syscall.SIGTERM) // its end tells whether this was the first signal
	for process, want := range map[*exec.Cmd]string{inside: "signal: killed", outside: "signal: terminated"} {
		if err := process.Wait(); err == nil || err.Error() != want {
			t.Errorf("a process ended with %v, want %s", err, want)
		}
	}
}
