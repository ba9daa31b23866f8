// Package fault makes the errors that clients see. Each has a class from
// containerd's errdefs, from which the API derives its status, but no text other than
// the caller's, because clients match on an engine's exact wording.
package fault

import (
	"fmt"

	"github.com/containerd/errdefs"
)

// Invalid says that the request is wrong.
func Invalid(format string, args ...any) error {
	return errdefs.ErrInvalidArgument.WithMessage(fmt.Sprintf(format, args...))
}

// NotFound says that the request's subject does not exist.
func NotFound(format string, args ...any) error {
	return errdefs.ErrNotFound.WithMessage(fmt.Sprintf(format, args...))
}

// Conflict says that something which exists stands in the request's way.
func Conflict(format string, args ...any) error {
	return errdefs.ErrConflict.WithMessage(fmt.Sprintf(format, args...))
}

// Forbidden says that the request is not allowed.
func Forbidden(format string, args ...any) error {
	return errdefs.ErrPermissionDenied.WithMessage(fmt.Sprintf(format, args...))
}

// Unavailable says that the cluster cannot meet the request as it now stands.
func Unavailable(format string, args ...any) error {
	return errdefs.ErrUnavailable.WithMessage(fmt.Sprintf(format, args...))
}

// NotImplemented says that the request has no meaning on a cluster.
func NotImplemented(format string, args ...any) error {
	return errdefs.ErrNotImplemented.WithMessage(fmt.Sprintf(format, args...))
}

// Also returns an error that wraps both err and mark, but has only err's text. errors.Join would add mark's.
func Also(err, mark error) error { return &marked{err, mark} }

type marked struct{ err, mark error }

func (m *marked) Error() string   { return m.err.Error() }
func (m *marked) Unwrap() []error { return []error{m.err, m.mark} }
