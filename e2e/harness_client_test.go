package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const (
	busybox = lab.Image
	// commandTimeout is long enough that only a hang exhausts it.
	commandTimeout = 3 * time.Minute
)

// A client is the docker CLI as one test uses it. Each container that it runs or creates gets its
// label and, on the shared cluster, is removed when the test ends.
type client struct {
	t    testing.TB
	from *lab.Machine
	// host and flags say how to reach the endpoint. Without a host, a context does.
	host  string
	flags []string
	// label is unique, and also starts the names that name gives.
	label string
}

// client returns a client of the manager, on the manager's machine.
func (c *cluster) client(t testing.TB) *client {
	d := &client{t: t, from: c.manager.Machine, host: c.manager.URL(), label: "t" + strings.ToLower(rand.Text()[:8])}
	if c.shared {
		t.Cleanup(func() {
			if ids := lines(d.run("ps", "--all", "--quiet", d.mine())); len(ids) > 0 {
				d.try(append([]string{"rm", "--force", "--volumes"}, ids...)...) // some may be removing themselves
			}
		})
	}
	return d
}

// via returns the same client with another endpoint, and global flags to reach it with.
func (d *client) via(host string, flags ...string) *client {
	other := *d
	other.host, other.flags = host, flags
	return &other
}

// direct returns the same client, talking straight to a host's engine.
func (d *client) direct(h *lab.Host) *client { return d.via(h.EngineURL()) }

// name returns a name that no other test has.
func (d *client) name(suffix string) string { return d.label + "-" + suffix }

// mine is the flag that keeps a list, a prune or events to this client's containers.
func (d *client) mine() string { return "--filter=label=" + d.label }

// on is the flag that puts a container on a host.
func on(h *lab.Host) string { return "--env=constraint:node==" + h.Name }

func (d *client) command(args ...string) *exec.Cmd {
	if args[0] == "run" || args[0] == "create" {
		args = slices.Insert(slices.Clone(args), 1, "--label", d.label)
	}
	// Not the test's context, which has ended by the time of clean-ups.
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	d.t.Cleanup(cancel)
	if args = slices.Concat(d.flags, args); d.host != "" {
		args = slices.Insert(args, 0, "--host", d.host)
	}
	return d.from.Command(ctx, "docker", args...)
}

// A result is all that a command gave.
type result struct {
	Stdout, Stderr string
	Status         int
}

// pipe runs docker with an input, and returns whatever comes of it.
func (d *client) pipe(stdin io.Reader, args ...string) result {
	d.t.Helper()
	var stdout, stderr strings.Builder
	cmd := d.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	if err := cmd.Run(); err != nil && (!errors.As(err, new(*exec.ExitError)) || !cmd.ProcessState.Exited()) {
		d.t.Fatalf("docker %q hung or did not start: %v\n%s", args, err, &stderr)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// try runs docker, and returns whatever comes of it.
func (d *client) try(args ...string) result {
	d.t.Helper()
	return d.pipe(nil, args...)
}

// run runs docker, which must succeed, and returns its output, trimmed.
func (d *client) run(args ...string) string {
	d.t.Helper()
	r := d.try(args...)
	if r.Status != 0 {
		d.t.Fatalf("docker %q: status %d\n%s%s", args, r.Status, r.Stdout, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

// refused runs docker, which must fail, and returns its complaint.
func (d *client) refused(args ...string) string {
	d.t.Helper()
	r := d.try(args...)
	if r.Status == 0 {
		d.t.Fatalf("docker %q succeeded:\n%s%s", args, r.Stdout, r.Stderr)
	}
	return r.Stderr
}

// detach starts a shell script in a container with these flags, and returns the container's ID.
func (d *client) detach(script string, flags ...string) string {
	d.t.Helper()
	return d.run(slices.Concat([]string{"run", "--detach", "--stop-timeout=0"}, flags,
		[]string{busybox, "sh", "-c", script})...)
}

// idle is detach for a container that does nothing.
func (d *client) idle(flags ...string) string {
	d.t.Helper()
	return d.detach("exec sleep 3000", flags...)
}

func (d *client) inspect(container, format string) string {
	d.t.Helper()
	return d.run("container", "inspect", "--format", format, container)
}

// nodeOf returns the name of the node that the manager says a container is on.
func (d *client) nodeOf(container string) string {
	d.t.Helper()
	return d.inspect(container, `{{index .Config.Labels "shoal.node"}}`)
}

// ps lists this client's containers, stopped ones too, a line each.
func (d *client) ps(format string, flags ...string) []string {
	d.t.Helper()
	return lines(d.run(append([]string{"ps", "--all", d.mine(), "--format", format}, flags...)...))
}
