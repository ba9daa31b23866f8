// Package hostpath describes a path of this machine, in a way that lets a manager compare it
// with the same path on other machines.
package hostpath

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// Detail says how closely to look at a path. Each level includes those before it.
type Detail int

// The levels of detail.
const (
	Existence Detail = iota // fills Known and Missing
	Contents                // fills the rest, but gives a large tree no digest
	Outline                 // gives a large tree a digest of the names and sizes in its top levels
)

// State is what is at a path. Agents of the first release give only Known and Missing.
type State struct {
	// Known is false if the agent cannot tell, as when it lacks permission or runs in a container.
	Known bool `json:"known"`
	// Missing is how many of the path's last elements do not exist.
	Missing int `json:"missing"`
	// Empty is set for a folder that holds nothing but folders, which is what an engine
	// makes in place of a missing path.
	Empty bool `json:"empty,omitempty"`
	// Network is set if the path is on a network file system.
	Network bool `json:"network,omitempty"`
	// ID is the same on two nodes if what one of them writes there, the other reads.
	ID uint64 `json:"id,omitempty"`
	// Digest is the same on two nodes that have copies of the same files. It is zero if the
	// files cannot be compared.
	Digest uint64 `json:"digest,omitempty"`
}

// Exists reports whether the path is known to be there.
func (s State) Exists() bool { return s.Known && s.Missing == 0 }

// Describe looks at an absolute path. If ctx ends first, the state has no digest.
func Describe(ctx context.Context, name string, detail Detail) State {
	if !path.IsAbs(name) {
		return State{}
	}
	name = path.Clean(name)
	state := locate(name)
	if !state.Exists() || detail == Existence {
		return state
	}
	info, err := os.Stat(name)
	if err != nil {
		return State{}
	}
	state.ID, state.Network = identify(name, info)
	state.Empty = info.IsDir() && holdsOnlyFolders(name)
	if !state.Empty && !state.Network {
		state.Digest = digest(ctx, name, info, detail)
	}
	return state
}

// locate counts how many of a path's last elements do not exist.
func locate(name string) State {
	for missing := 0; ; missing, name = missing+1, path.Dir(name) {
		_, err := os.Stat(name)
		if absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR); !absent || name == "/" {
			return State{Known: err == nil, Missing: missing}
		}
	}
}

// shortSum returns a 64-bit hash. That is enough to tell the copies in a cluster apart, and small enough for a manager
// to keep one for each node.
func shortSum(text []byte) uint64 {
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}

// Within reports whether name is dir or lies below it. Both are clean and absolute.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
