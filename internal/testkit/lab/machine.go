package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// A Machine has its own network, host name and /run. The rest of the file system is shared.
type Machine struct {
	Name string
	// Dir is a folder for the machine's files, within the lab's.
	Dir string

	lab    *Lab
	addr   netip.Addr
	keeper *keeper
}

var errClosed = errors.New("the lab is closed")

func (l *Lab) newMachine(name string, addr netip.Addr, line lifeline) (*Machine, error) {
	m := &Machine{Name: name, Dir: filepath.Join(l.Dir, name), lab: l, addr: addr}
	err := errors.Join(os.MkdirAll(filepath.Join(m.Dir, "private"), 0o700), os.MkdirAll(l.privateDir(), 0o700))
	if err != nil {
		return nil, err
	}
	if m.keeper, err = startKeeper(m, line); err != nil {
		return nil, err
	}
	return m, nil
}

// Addr returns the machine's address on the lab's network.
func (m *Machine) Addr() netip.Addr { return m.addr }

// Command is [exec.CommandContext] on the machine. The lab's docker, with Compose and buildx, is on
// its path. Every step on the way execs the next, so signals reach the program itself.
func (m *Machine) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	// Entering a mount namespace loses the working directory, which env restores.
	const enter = `exec nsenter --target "$0" --net --uts --mount env --chdir "$PWD" "$@"`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", enter, strconv.Itoa(m.keeper.pid()), name}, args...)...)
	cmd.Env = m.lab.environ()
	if m.lab.isClosed() {
		cmd.Err = errClosed
	}
	return cmd
}

// Output runs a command on the machine and returns its output, trimmed. An error quotes its stderr.
func (m *Machine) Output(ctx context.Context, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := m.Command(ctx, name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s on %s: %w: %s",
			name, strings.Join(args, " "), m.Name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(bytes.TrimSpace(out)), nil
}

// DialContext connects from the machine to a socket's path, or to an IP address and port.
func (m *Machine) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if m.lab.isClosed() {
		return nil, errClosed
	}
	if network != "unix" {
		// A name would be looked up on another thread, outside the lab.
		if _, err := netip.ParseAddrPort(address); err != nil {
			return nil, fmt.Errorf("dial %s from %s: %w", address, m.Name, err)
		}
	}
	return dialFrom(ctx, m.keeper.pid(), network, address)
}

// PrivateDir makes a folder that exists on this machine alone, and returns its path there.
// Machines that use the same name get the same path, and different folders.
func (m *Machine) PrivateDir(name string) (string, error) {
	return filepath.Join(m.lab.privateDir(), name), os.MkdirAll(filepath.Join(m.Dir, "private", name), 0o755)
}

// privateDir is where each machine mounts a folder of its own.
func (l *Lab) privateDir() string { return filepath.Join(l.Dir, "private") }

// cgroup names the parent of the machine's containers' cgroups.
func (m *Machine) cgroup() string { return filepath.Base(m.lab.Dir) + "-" + m.Name }

func (l *Lab) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}
