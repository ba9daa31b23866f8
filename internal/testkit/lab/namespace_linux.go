package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const pauseSignal, resumeSignal = syscall.SIGSTOP, syscall.SIGCONT

// Each of these attributes also starts a new session, so that Ctrl-C reaches only the program that owns the lab.

func newMachineAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWNS}
}

func initAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID}
}

func serverAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// dialFrom dials from the network namespace of a process. A socket stays in the namespace it was made in.
func dialFrom(ctx context.Context, pid int, network, address string) (net.Conn, error) {
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer home.Close()
	machine, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	defer machine.Close()

	var conn net.Conn
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if err = enterNetwork(machine); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
		}
		// A thread that cannot return to its own namespace stays locked, and so ends with this goroutine.
		if enterNetwork(home) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return conn, err
}

func enterNetwork(namespace *os.File) error {
	return os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))
}
