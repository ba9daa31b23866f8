//go:build !linux

package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
)

var errNotLinux = fmt.Errorf("volumes can be copied only on Linux: %w", errors.ErrUnsupported)

// Summarize fails, as it needs Linux.
func Summarize(context.Context, string, int64) (Summary, error) { return Summary{}, errNotLinux }

// Send fails, as it needs Linux.
func Send(context.Context, string, io.Writer) (Summary, error) { return Summary{}, errNotLinux }

// Receive fails, as it needs Linux.
func Receive(context.Context, string, io.Reader) error { return errNotLinux }

// Flush fails, as it needs Linux.
func Flush(string) error { return errNotLinux }
