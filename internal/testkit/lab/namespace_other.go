//go:build !linux

package lab

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// Check refuses to run a lab here. These let programs that can do without one compile.

const pauseSignal, resumeSignal = syscall.Signal(0), syscall.Signal(0)

func newMachineAttr() *syscall.SysProcAttr { return nil }
func initAttr() *syscall.SysProcAttr       { return nil }
func serverAttr() *syscall.SysProcAttr     { return nil }

func dialFrom(context.Context, int, string, string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}
