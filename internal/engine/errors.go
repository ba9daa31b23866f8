package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errhttp"
)

const maxErrorSize = 64 << 10

// ErrUnreachable marks a call that is known not to have reached the engine.
var ErrUnreachable = errors.New("engine unreachable")

// RefusalError is an engine's answer with an error status.
type RefusalError struct {
	Status  int
	Message string
}

func (r *RefusalError) Error() string { return r.Message }

// Unwrap returns the errdefs class that the status stands for.
func (r *RefusalError) Unwrap() error { return errhttp.ToNative(r.Status) }

// PeekRefusal returns the [*RefusalError] of an answer with an error status, or else nil. The answer can still be read.
func PeekRefusal(resp *http.Response) error {
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	return refusalOf(resp)
}

// refusalOf reads and closes the body of an answer with an error status, and leaves a copy in its place.
func refusalOf(resp *http.Response) *RefusalError {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorSize)) // a part of the message is better than none
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(text))
	var document struct{ Message string }
	if json.Unmarshal(text, &document) != nil {
		document.Message = strings.TrimSpace(string(text))
	}
	return &RefusalError{Status: resp.StatusCode, Message: cmp.Or(document.Message, resp.Status)}
}

// NoAnswerError is the failure of a call that got no answer, or none that could be used.
type NoAnswerError struct {
	Node  string
	Cause error
}

func (e *NoAnswerError) Error() string   { return fmt.Sprintf("node %s: %v", e.Node, e.Cause) }
func (e *NoAnswerError) Unwrap() []error { return []error{errdefs.ErrUnavailable, e.Cause} }

// NoAnswer returns a [*NoAnswerError] that names the client's node.
func (c *Client) NoAnswer(cause error) error { return &NoAnswerError{Node: c.name(), Cause: cause} }

// Refused reports whether err is an engine's answer, and not the lack of one.
func Refused(err error) bool {
	_, ok := errors.AsType[*RefusalError](err)
	return ok
}

// OutcomeUnknown reports whether a call that failed with err may have been carried out all the same.
func OutcomeUnknown(err error) bool {
	return err != nil && !Refused(err) && !errors.Is(err, ErrUnreachable)
}

// Blame says whose fault it is that an engine refused to create or start a container.
type Blame int

const (
	// BlameRequest means that any node would have refused it, or that there was no refusal.
	BlameRequest Blame = iota
	// BlameMismatch means that the node is sound, and lacks something that the request names.
	BlameMismatch
	// BlameUnclear is for an internal error that names nothing in the request.
	BlameUnclear
	// BlameNode means that the node's disk has failed, whatever was asked.
	BlameNode
)

const logFailure = "failed to initialize logging driver"

// The status of a refusal does not tell whose fault it is: an engine answers 500 for an
// unknown user or a port in use, and 400 for its own missing runc. So these patterns match the message.
var (
	diskFailure = anyPhrase(`no space left on device`, `input/output error`)

	// hostFailure matches faults of a node that badRequest or mismatch would otherwise match.
	hostFailure = anyPhrase(
		`unable to retrieve OCI runtime error`, `"io\.containerd\.runc\.v2" binary not installed`,
		`address pools: bridge `, `session key`, `invalid (character|tar header|output path)`,
		`cgroup configuration: (mkdir|unable to start unit)`, `final child's PID`,
		`nvidia-container-cli: initialization error`, `device driver "(nvidia)?" with capabilities: \[\[gpu\]\]`,
	)

	mismatch = anyPhrase(
		`unknown (or invalid )?runtime`, `binary not installed`, `failed to resolve runtime path`,
		`no log driver named`, `error looking up \w+ plugin`, `plugin "\S+" not found`,
		`device driver`, `CDI device`, `error gathering device information`, `nvidia-container-cli`,
		`requested (CPUs|memory nodes) are not available`, `range of CPUs is from`, `your kernel does not support`,
		`user namespaces`, `storage-opt`, `stat /dev/`,
	)

	badRequest = anyPhrase(
		// An engine calls any value that it cannot parse invalid. "Invalid argument" is left out: the kernel says that.
		`invalid ([^a]|a[^r])`, `unable to parse`, `unknown protocol`,
		// A runtime that gets as far as the process fails on its command, its limits or its mounts.
		`container init`, `start(ing)? container process`, `no command specified`, `not (a )?directory`,
		`unable to find (user|group)`, `uids and gids must be in range`,
		`cgroup.parent`, `rlimit`, `sysctl`, `capabilit`, `seccomp profile`, `security.opt`,
		// Ports, addresses and networks.
		`port is already allocated`, `all ports are allocated`, `address already in use`,
		`cannot assign requested address`, `network \S+ not found`, `could not (find|attach to) network`,
		`no configured subnet`, `user specified IP`, `no available IPv\d addresses`,
		`already exists in network`, `host-gateway`, `renaming interface .*: file exists`,
		// Other containers.
		`non running container`, `container \S+ is (not running|restarting)`, `no such container`, `non-shareable IPC`,
		// Mounts and logs.
		`mount source path`, `while mounting volume`, `failed to mount local volume`, `failed to populate volume`,
		`not a shared`, `cannot mount volume`, logFailure,
	)

	// interrupted matches the engine's error for a call whose client went away.
	interrupted = anyPhrase(`context canceled`)
)

func anyPhrase(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

// BlameFor judges the error of a create or a start.
func BlameFor(err error) Blame {
	refusal, refused := errors.AsType[*RefusalError](err)
	switch {
	case !refused:
		return BlameRequest
	case refusal.Status == http.StatusInternalServerError && diskFailure.MatchString(refusal.Message):
		// The disk may be one that the request names, such as a small tmpfs.
		if badRequest.MatchString(refusal.Message) {
			return BlameUnclear
		}
		return BlameNode
	case hostFailure.MatchString(refusal.Message):
		return BlameUnclear
	case mismatch.MatchString(refusal.Message):
		return BlameMismatch
	case refusal.Status != http.StatusInternalServerError, badRequest.MatchString(refusal.Message),
		interrupted.MatchString(refusal.Message):
		return BlameRequest
	}
	return BlameUnclear
}

// IsDiskFailure reports whether err says that a disk is full or broken.
func IsDiskFailure(err error) bool { return err != nil && diskFailure.MatchString(err.Error()) }

// IsLogFailure reports whether an engine refused to start a container because its log driver failed.
func IsLogFailure(err error) bool { return Refused(err) && strings.Contains(err.Error(), logFailure) }

// CannotStart reports whether the container's last start failed in a way that the next one would too.
func (d *ContainerDetails) CannotStart() bool {
	const notExecutable, notFound = 126, 127
	code, message := d.State.ExitCode, d.State.Error
	badCommand := code == notExecutable || code == notFound
	return message != "" && (badCommand || badRequest.MatchString(message) || mismatch.MatchString(message))
}
