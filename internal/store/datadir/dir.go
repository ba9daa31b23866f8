// Package datadir keeps what a node must remember: its key and, on a manager,
// the cluster's secrets. Files have mode 0600 and appear whole or not at all,
// so anyone may read the folder while a node runs in it.
package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/moby/sys/atomicwriter"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// format changes when an older Shoal would misread the folder.
const format = "1"

const (
	formatFile    = "format"
	keyFile       = "node.key"
	authorityFile = "cluster.pem"
	addressFile   = "address.json"
	storeFolder   = "store"
	runLockFile   = "run.lock"    // held for as long as a node runs
	makeLockFile  = "create.lock" // held while a missing file is made
)

// ErrInUse marks a folder whose lock another holds.
var ErrInUse = errors.New("in use by another shoal process")

// Dir is a data folder.
type Dir struct{ path string }

// Default is the folder to use when none is named.
func Default() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "shoal"), nil
	}
	if os.Geteuid() == 0 {
		return "/var/lib/shoal", nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, ".local", "state", "shoal"), nil
}

// Open returns the folder at path for reading. It changes nothing, and the folder need not exist.
func Open(path string) (*Dir, error) {
	d, err := open(path)
	if err == nil && exists(d.file(restoringFile)) {
		return nil, fmt.Errorf("%s: %w", d.path, errHalfRestored)
	}
	return d, err
}

func open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{path}
	found, err := os.ReadFile(d.file(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err != nil {
		return nil, err
	}
	version := strings.TrimSpace(string(found))
	if _, err := strconv.Atoi(version); err != nil {
		return nil, fmt.Errorf("%s is damaged: it should hold a format number, such as %s", d.file(formatFile), format)
	}
	if version != format {
		return nil, fmt.Errorf("%s has format %.20q and this Shoal reads format %q: run the version that wrote it",
			path, version, format)
	}
	return d, nil
}

// Create is Open for writing: it makes the folder if need be.
func Create(path string) (*Dir, error) {
	d, err := Open(path)
	if err != nil {
		return nil, err
	}
	return d, d.create()
}

func (d *Dir) create() error {
	if err := makePrivate(d.path); err != nil {
		return err
	}
	return d.ensure(formatFile, func() ([]byte, error) { return []byte(format + "\n"), nil })
}

// makePrivate denies other users access to a folder that is new or empty. A folder that
// has content may be shared on purpose, so it is only checked.
func makePrivate(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" }) {
		// A volume may belong to someone else; the check below decides whether that will do.
		_ = os.Chmod(path, 0o700)
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode()&0o002 != 0 && runtime.GOOS != "windows" { // Windows has no file modes
		return fmt.Errorf("every user can write to %s, and so could replace its keys: "+
			"name a folder of its own, with mode 0700", path)
	}
	return nil
}

// Lock claims the folder for one running node, until unlock is called or the process ends.
func (d *Dir) Lock() (unlock func(), err error) {
	lock := flock.New(d.file(runLockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	if !locked {
		return nil, fmt.Errorf("%s is %w: stop that one, or give each a folder of its own", d.path, ErrInUse)
	}
	return func() { _ = lock.Unlock() }, nil
}

// Path is the folder's absolute path.
func (d *Dir) Path() string { return d.path }

// Socket is where a manager's API listens by default.
func (d *Dir) Socket() string { return d.file("shoal.sock") }

// CheckupSocket is where a running manager or agent reports its own health.
func (d *Dir) CheckupSocket() string { return d.file("node.sock") }

// Store is the folder of a manager's store.
func (d *Dir) Store() string { return d.file(storeFolder) }

// Views is the folder in which a manager keeps its last view of each node.
func (d *Dir) Views() string { return d.file("views") }

// Execs is the folder in which a manager notes the execs whose output is open or was cut.
func (d *Dir) Execs() string { return d.file("execs") }

// Ends is the file in which a manager keeps the ends of containers that no primary has recorded yet.
func (d *Dir) Ends() string { return d.file("ends.json") }

// GatewayFile is where a manager records which service has each port that several of them publish.
func (d *Dir) GatewayFile() string { return d.file("gateway.json") }

// Fenced is the file in which an agent keeps the fenced containers that it has killed.
func (d *Dir) Fenced() string { return d.file("fenced") }

// Logs is the folder in which an agent keeps the logs that its engine's containers wrote on other nodes.
func (d *Dir) Logs() string { return d.file("logs") }

// Sockets is the folder in which an agent makes the sockets that containers mount in place of their engine's.
func (d *Dir) Sockets() string { return d.file("sockets") }

// Holder is where the process listens that keeps those sockets open between two agents.
func (d *Dir) Holder() string { return d.file("holder.sock") }

// Peers is the file in which gossip remembers the members of the given
// cluster. With a file for each cluster, a node that moves to another does not contact its old peers.
func (d *Dir) Peers(cluster identity.Fingerprint) string {
	return d.file(fmt.Sprintf("peers-%x", cluster[:6]))
}

// Memory is the file in which a member keeps what the managers have said of their CA and of removed nodes.
func (d *Dir) Memory() string { return d.file("memory.json") }

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

// write returns once the file is on the disk. It leaves alone one that has the content
// already, so that a node can start again on a disk that is full.
func (d *Dir) write(name string, data []byte) error {
	if present, err := os.ReadFile(d.file(name)); err == nil && bytes.Equal(present, data) {
		return nil
	}
	if err := atomicwriter.WriteFile(d.file(name), data, 0o600); err != nil {
		return err
	}
	return SyncFolder(d.path)
}

// SyncFolder flushes a folder's entries, so that a power cut cannot keep later changes and lose earlier ones.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a folder
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// ensure writes a file unless it exists. If several processes try at once, only one writes.
func (d *Dir) ensure(name string, content func() ([]byte, error)) error {
	lock := flock.New(d.file(makeLockFile))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer func() { _ = lock.Unlock() }()

	if _, err := os.Stat(d.file(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := content()
	if err != nil {
		return err
	}
	return d.write(name, data)
}

// exists says yes if it cannot tell, so that nothing is overwritten.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// read parses a file, and names it in any error.
func read[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("%s: %w: put back a copy, or see in docs/clusters.md what removing it costs", path, err)
	}
	return value, nil
}
