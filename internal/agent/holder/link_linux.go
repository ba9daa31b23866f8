package holder

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// patience is how long a holder may take to answer before it counts as dead.
	patience = 5 * time.Second
	// restartPause keeps a holder that cannot run from being started without end.
	restartPause = time.Second
)

// A Link is an agent's end of the protocol. It has a copy of all that the holder has, and keeps a holder running for as
// long as that is anything. It is safe for concurrent use.
type Link struct {
	path       string
	command    []string
	log        logrus.FieldLogger
	open       context.Context // ends with Close
	end        context.CancelFunc
	goroutines sync.WaitGroup

	mu      sync.Mutex
	held    descriptors
	conn    *net.UnixConn // nil while there is no holder
	failing bool          // the last start of a holder failed, and another is due
}

// Attach takes over what the holder at path has, if one runs. Command has the arguments with which this program calls
// Run, but for the path. If it is empty no holder is started, and the descriptors last only as long as the link.
func Attach(path string, command []string, log logrus.FieldLogger) *Link {
	l := &Link{path: path, command: command, log: log, held: descriptors{}}
	l.open, l.end = context.WithCancel(context.Background())
	conn, err := sockfile.Dial(network, path)
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(patience))
		err = l.held.receiveAll(conn)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.watch(conn); err != nil || len(l.held) == 0 {
			_ = conn.Close()
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) {
		log.WithError(err).Warn("Cannot take over from the holder, so containers that mount the Docker socket may restart")
	}
	return l
}

// Close leaves the holder with all that it has.
func (l *Link) Close() {
	l.mu.Lock()
	l.end()
	l.hangUp()
	l.held.closeAll()
	l.mu.Unlock()
	l.goroutines.Wait()
}

// Names returns the names of all that is held.
func (l *Link) Names() (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name := range l.held {
		names = append(names, name)
	}
	return names
}

// Get returns a copy of the descriptor with the given name, which the caller closes.
func (l *Link) Get(name string) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fd, found := l.held[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Put has a copy of a descriptor held under a name. If no holder can be started, it logs that and keeps trying.
func (l *Link) Put(name string, conn syscall.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var fd int
	controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(controlErr, err); err == nil {
		l.change(put, name, fd)
	}
	return err
}

// Drop closes the descriptor with the given name, if there is one.
func (l *Link) Drop(name string) { l.change(drop, name, noFD) }

func (l *Link) change(verb byte, name string, fd int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held.set(name, fd)
	if l.conn != nil {
		_ = l.conn.SetWriteDeadline(time.Now().Add(patience))
		if send(l.conn, verb, name, fd) != nil || len(l.held) == 0 {
			l.hangUp()
		}
	}
	if !l.failing {
		l.ensureHolder()
	}
}

// hangUp ends the connection, and with it a holder that has nothing. The caller holds l.mu.
func (l *Link) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close()
		l.conn = nil
	}
}

// ensureHolder starts a holder if one is needed. The caller holds l.mu.
func (l *Link) ensureHolder() {
	if l.conn != nil || len(l.held) == 0 || len(l.command) == 0 || l.open.Err() != nil {
		l.failing = false
		return
	}
	err := l.start()
	if err != nil && !l.failing {
		l.log.WithError(err).Warn("Cannot start the holder, " +
			"so containers that mount the Docker socket would restart with the agent")
	}
	if l.failing = err != nil; l.failing {
		l.goroutines.Go(func() {
			pace.Pause(l.open, restartPause)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.ensureHolder()
		})
	}
}

// start runs a holder and gives it everything. Its socket replaces that of any earlier holder, which then exits.
// The caller holds l.mu.
func (l *Link) start() error {
	listener, err := sockfile.Listen(network, l.path, func(file string) error { return os.Chmod(file, 0o600) })
	if err != nil {
		return err
	}
	// The connection comes first, so that the holder does not wait for ever for an agent that was killed meanwhile.
	conn, err := sockfile.Dial(network, l.path)
	if err == nil {
		err = l.spawn(listener)
	}
	_ = listener.Close()
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(patience))
		err = errors.Join(l.held.sendAll(conn), descriptors{}.receiveAll(conn))
	}
	if err == nil {
		l.watch(conn)
	} else if conn != nil {
		_ = conn.Close()
	}
	return err
}

// spawn gives the holder nothing of the agent's: its environment may hold a token, and whoever waits for the end of its
// output or signals its process group means the agent alone.
func (l *Link) spawn(listener *net.UnixListener) error {
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	process := &exec.Cmd{
		Path: "/proc/self/exe", // This works even after an upgrade has replaced the file.
		Args: append(append([]string{"shoal"}, l.command...), l.path), Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{file}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := process.Start(); err != nil {
		return err
	}
	go func() { _ = process.Wait() }() // Nothing waits for this goroutine, since the holder may outlive the link.
	return nil
}

// watch makes conn the connection to the holder, and replaces the holder if that ends. The caller holds l.mu.
func (l *Link) watch(conn *net.UnixConn) {
	l.conn = conn
	_ = conn.SetDeadline(time.Time{})
	l.goroutines.Go(func() {
		_, _ = conn.Read(make([]byte, 1)) // A holder has no more to say.
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.conn == conn {
			l.hangUp()
			l.ensureHolder()
		}
	})
}
