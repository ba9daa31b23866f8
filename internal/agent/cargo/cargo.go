// Package cargo reads from one engine, and writes into an empty copy on another, what a move has to carry: a volume's
// files, or a stopped container's changed files and logs. It knows nothing of how the bytes travel in between.
//
// A volume is read and written in its folder. A container is reached only through its engine's API. No engine takes
// logs, so those are kept in a folder of the agent's, and served before the container's own.
package cargo

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/moby/locker"
)

// maxDocument bounds a part that is decoded in memory. It has room for a million changed paths.
const maxDocument = 128 << 20

// Cargo names a volume, or gives the engine's ID of a container that is not running. Exactly one field is set.
type Cargo struct {
	Volume    string `json:"volume,omitempty"`
	Container string `json:"container,omitempty"`
}

// Check fails unless c names exactly one thing.
func (c Cargo) Check() error {
	if (c.Volume == "") == (c.Container == "") {
		return errors.New("a cargo is either a volume or a container")
	}
	return nil
}

// Weight says how much there is to carry.
type Weight struct {
	Bytes int64 `json:"bytes"`
	// Empty is set for a container that has neither changed files nor logs.
	Empty bool `json:"empty,omitempty"`
	// Digest is set for a volume, and changes when its files do.
	Digest string `json:"digest,omitempty"`
}

// PartWriter takes a stream that is divided into parts.
type PartWriter interface {
	io.Writer
	EndPart() error
}

// PartReader gives such a stream. Read returns io.EOF at the end of each part.
type PartReader interface {
	io.Reader
	// EndPart moves on to the next part. It fails if the present one has bytes left.
	EndPart() error
}

// Hold is the cargo of one engine, which runs on this host. It is safe for concurrent use.
type Hold struct {
	engine    engine
	kept      keptLogs
	receiving locker.Locker // keeps a second attempt out of a copy until the first has ended
}

// NewHold returns the hold of the engine that the transport reaches. The folder is made when it first has logs to keep.
func NewHold(transport http.RoundTripper, logsFolder string) *Hold {
	return &Hold{engine: engine{transport}, kept: keptLogs{logsFolder, make(chan struct{}, 1)}}
}

// Weigh measures a cargo. If limit is positive, it may stop once it has found more bytes than that.
func (h *Hold) Weigh(ctx context.Context, cargo Cargo, limit int64) (Weight, error) {
	if cargo.Volume != "" {
		return h.weighVolume(ctx, cargo.Volume, limit)
	}
	return h.weighContainer(ctx, cargo.Container, limit)
}

// Send writes a cargo for Receive. It fails if the cargo changes meanwhile.
func (h *Hold) Send(ctx context.Context, cargo Cargo, skipLogs bool, out PartWriter) error {
	if cargo.Volume != "" {
		return h.sendVolume(ctx, cargo.Volume, out)
	}
	return h.sendContainer(ctx, cargo.Container, skipLogs, out)
}

// Receive fills a copy, and returns once that is verified and on the disk. It trusts nothing that it reads. A volume
// must be labelled as made by the given move, and a container must never have run. Only a volume has a digest.
func (h *Hold) Receive(ctx context.Context, into Cargo, move string, in PartReader) (digest string, err error) {
	name := into.Volume + "/" + into.Container
	h.receiving.Lock(name)
	defer func() { _ = h.receiving.Unlock(name) }() // It fails only for a name that is not locked.
	if into.Volume != "" {
		return h.receiveVolume(ctx, into.Volume, move, in)
	}
	return "", h.receiveContainer(ctx, into.Container, in)
}

// writeDocument writes a part that is one JSON value.
func writeDocument[T any](out PartWriter, document T) error {
	if err := json.NewEncoder(out).Encode(document); err != nil {
		return err
	}
	return out.EndPart()
}

func readDocument[T any](in PartReader) (document T, err error) {
	text, err := io.ReadAll(io.LimitReader(in, maxDocument))
	if err == nil {
		err = in.EndPart()
	}
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	return document, err
}
