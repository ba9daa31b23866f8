package lab_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

func TestLab(t *testing.T) {
	l := labtest.Start(t,
		lab.HostSpec{Engine: lab.Old, TCP: true, Labels: []string{"zone=eu"}},
		lab.HostSpec{Engine: lab.Classic},
		lab.HostSpec{Engine: lab.Containerd})
	old, classic, containerd := l.Hosts[0], l.Hosts[1], l.Hosts[2]

	t.Run("each host has an engine of its own", func(t *testing.T) {
		for _, h := range l.Hosts {
			equal(t, docker(t, h, "info", "--format", "{{.Name}}"), h.Name)
			equal(t, docker(t, h, "run", "--rm", "--memory", "64m", lab.Image, "echo", "hi"), "hi")
			store := docker(t, h, "info", "--format", "{{.DriverStatus}}")
			equal(t, strings.Contains(store, "io.containerd.snapshotter"), h == containerd)
		}
		equal(t, docker(t, old, "info", "--format", "{{.Labels}}"), "[zone=eu]")
		equal(t, docker(t, old, "images", "--quiet"), docker(t, classic, "images", "--quiet"))
	})

	t.Run("no route leads out", func(t *testing.T) {
		equal(t, output(t, l.Hub, "ip", "route", "show", "default"), "")
		equal(t, output(t, old.Machine, "ip", "route", "show", "default"), "")
	})

	t.Run("a machine sees only its own devices and socket", func(t *testing.T) {
		equal(t, output(t, classic.Machine, "cat", "/sys/class/net/docker0/address"),
			strings.Fields(output(t, classic.Machine, "ip", "-brief", "link", "show", "docker0"))[2])
		equal(t, output(t, l.Hub, "find", "-L", "/run", "-type", "s"), "")
	})

	t.Run("only an engine that was asked to listens on TCP", func(t *testing.T) {
		check(t, dial(t, l.Hub, old.TCPAddr()))
		if err := dial(t, l.Hub, classic.TCPAddr()); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dial: %v, want it refused", err)
		}
	})

	t.Run("a private folder is on one host", func(t *testing.T) {
		dir, err := classic.PrivateDir("data")
		check(t, err)
		docker(t, classic, "run", "--rm", "--mount", "type=bind,dst=/data,src="+dir, lab.Image, "touch", "/data/mark")
		equal(t, output(t, classic.Machine, "ls", dir), "mark")
		equal(t, output(t, old.Machine, "ls", filepath.Dir(dir)), "")
	})

	t.Run("cut and heal", func(t *testing.T) {
		check(t, old.Cut(t.Context()))
		if dial(t, l.Hub, old.TCPAddr()) == nil {
			t.Error("a cut host was reached")
		}
		check(t, old.Heal(t.Context()))
		await.NoError(t, func() error { return dial(t, l.Hub, old.TCPAddr()) })
	})

	t.Run("sever and rejoin", func(t *testing.T) {
		bare, err := l.AddBareHost(t.Context(), "bare")
		check(t, err)
		for from, witness := range map[*lab.Machine]*lab.Machine{bare.Machine: l.Hub, l.Hub: bare.Machine} {
			check(t, from.Sever(t.Context(), old.Machine))
			if dial(t, from, old.TCPAddr()) == nil {
				t.Errorf("%s reached a host that it is severed from", from.Name)
			}
			await.NoError(t, func() error { return dial(t, witness, old.TCPAddr()) })
			check(t, from.Rejoin(t.Context(), old.Machine))
			await.NoError(t, func() error { return dial(t, from, old.TCPAddr()) })
		}
	})

	t.Run("pause and resume", func(t *testing.T) {
		engine, err := classic.Client()
		check(t, err)
		defer engine.Close()
		check(t, classic.PauseEngine(t.Context()))
		brief, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		if _, err := engine.Ping(brief); err == nil {
			t.Error("a paused engine answered")
		}
		check(t, classic.ResumeEngine(t.Context()))
		_, err = engine.Ping(t.Context())
		check(t, err)
	})

	t.Run("change of address", func(t *testing.T) {
		before := old.TCPAddr()
		check(t, old.SetAddr(t.Context(), lab.Addr(99)))
		check(t, dial(t, l.Hub, old.TCPAddr()))
		if dial(t, l.Hub, before) == nil {
			t.Error("the former address still answers")
		}
	})

	t.Run("crash and boot", func(t *testing.T) {
		id := docker(t, classic, "run", "--detach", lab.Image, "sleep", "600")
		docker(t, classic, "pause", id)
		classic.Crash()
		check(t, classic.Boot(t.Context()))
		equal(t, docker(t, classic, "inspect", "--format", "{{.State.Status}}", id), "exited")
	})

	t.Run("close leaves nothing", func(t *testing.T) {
		docker(t, containerd, "pause", docker(t, containerd, "run", "--detach", lab.Image, "sleep", "600"))
		if leftovers(l.Dir) == nil {
			t.Fatal("a running lab shows no traces, so the check is blind")
		}
		check(t, l.Close())
		check(t, leftovers(l.Dir))
	})
}

func TestKilledOwnerLeavesNothing(t *testing.T) {
	const ownerVariable = "LAB_TEST_IS_OWNER"
	spec := lab.HostSpec{Engine: lab.Old}
	if os.Getenv(ownerVariable) != "" {
		l := labtest.Start(t, spec)
		docker(t, l.Hosts[0], "run", "--detach", lab.Image, "sleep", "600")
		fmt.Println(l.Dir)
		_, err := io.ReadAll(os.Stdin)
		t.Fatalf("the owner was not killed (%v)", err)
	}

	labtest.Require(t, spec)
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	_, err := owner.StdinPipe()
	check(t, err)
	stdout, err := owner.StdoutPipe()
	check(t, err)
	check(t, owner.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	dir := strings.TrimSpace(line)
	if !filepath.IsAbs(dir) {
		rest, _ := io.ReadAll(stdout)
		t.Fatalf("the owner started no lab:\n%s%s", line, rest)
	}

	check(t, owner.Process.Kill())
	equal(t, fmt.Sprint(owner.Wait()), "signal: killed")
	await.NoError(t, func() error { return leftovers(dir) })
}

// leftovers looks for the folder of a lab, and for cgroups and processes that bear its name.
func leftovers(dir string) error {
	name := filepath.Base(dir)
	var found []string
	for _, pattern := range []string{dir, "/sys/fs/cgroup/" + name + "-*", "/sys/fs/cgroup/*/" + name + "-*"} {
		paths, _ := filepath.Glob(pattern)
		found = append(found, paths...)
	}
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		if command, _ := os.ReadFile(path); strings.Contains(string(command), name+"/") {
			found = append(found, path)
		}
	}
	if found != nil {
		return fmt.Errorf("left behind: %v", found)
	}
	return nil
}

func dial(t *testing.T, from *lab.Machine, address string) error {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	conn, err := from.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func docker(t *testing.T, h *lab.Host, args ...string) string {
	t.Helper()
	return output(t, h.Machine, "docker", args...)
}

func output(t *testing.T, m *lab.Machine, name string, args ...string) string {
	t.Helper()
	out, err := m.Output(t.Context(), name, args...)
	check(t, err)
	return out
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
