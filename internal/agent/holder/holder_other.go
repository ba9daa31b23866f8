//go:build !linux

package holder

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/sirupsen/logrus"
)

// Run needs Linux.
func Run(context.Context, string) error { return errors.ErrUnsupported }

// A Link holds nothing on this system, whose agents make no sockets.
type Link struct{}

func Attach(string, []string, logrus.FieldLogger) *Link { return new(Link) }

func (*Link) Close()                         {}
func (*Link) Names() []string                { return nil }
func (*Link) Get(string) (*os.File, error)   { return nil, errors.ErrUnsupported }
func (*Link) Put(string, syscall.Conn) error { return errors.ErrUnsupported }
func (*Link) Drop(string)                    {}
