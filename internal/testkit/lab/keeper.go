package lab

import (
	"bufio"
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
)

//go:embed keeper.sh
var keeperScript string

// A lifeline is a pipe that nobody writes to. Its readers see the end of the file once every process that
// held the writing end has closed it or died, even by kill -9.
type lifeline struct{ watched, held *os.File }

func (l *lifeline) open() (err error) {
	l.watched, l.held, err = os.Pipe()
	return err
}

func (l *lifeline) cut() {
	l.held.Close()
	l.watched.Close()
}

// A keeper is a running keeper.sh. Cleaning up is left to a process of its own so that it is done
// the same way after Close, Ctrl-C and kill -9.
type keeper struct {
	name   string
	cmd    *exec.Cmd
	stderr bytes.Buffer
}

func startKeeper(m *Machine, line lifeline) (*keeper, error) {
	l := m.lab
	remove, holds := l.Dir, []*os.File(nil)
	if line != l.hubLifeline {
		// The hub removes the whole folder, so it must outlive the hosts.
		remove, holds = m.Dir, []*os.File{l.hubLifeline.held}
	}
	k := &keeper{name: m.Name}
	k.cmd = exec.Command("sh", "-c", keeperScript, "shoal-lab-keeper", m.Name, m.Dir, l.privateDir(), m.cgroup(), remove)
	k.cmd.Dir = "/"
	k.cmd.Env = l.environ()
	k.cmd.SysProcAttr = newMachineAttr()
	k.cmd.Stdin = line.watched
	k.cmd.Stderr = &k.stderr
	k.cmd.ExtraFiles = holds
	stdout, err := k.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := k.cmd.Start(); err != nil {
		return nil, fmt.Errorf("make namespaces for %s: %w", m.Name, err)
	}
	if !bufio.NewScanner(stdout).Scan() {
		return nil, k.wait()
	}
	return k, nil
}

func (k *keeper) pid() int { return k.cmd.Process.Pid }

func (k *keeper) wait() error {
	if err := k.cmd.Wait(); err != nil {
		return fmt.Errorf("keeper of %s: %w: %s", k.name, err, bytes.TrimSpace(k.stderr.Bytes()))
	}
	return nil
}
