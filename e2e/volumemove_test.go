package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const (
	// awkwardFiles fills /d with all that a move must keep.
	awkwardFiles = `set -e; cd /d
mkdir -p empty sticky deep/$(seq -s/ 60); chmod 1777 sticky
echo secret >private; chown 70000:3000000 private; chmod 0 private
echo tool >setuid; chown 12:34 setuid; chmod 6755 setuid; ln setuid deep/hard
ln -s /etc/passwd absolute; ln -s ../../../nowhere dangling; chown -h 5:6 dangling
mkfifo -m 640 fifo; ln fifo fifo2; mknod null c 1 3
for name in 'a b' -rf .wh.gone ..dots 'üñí' "$(printf 'new\nline')" "$(printf 'not\377utf8')" $(printf %0255d 0); do
	echo odd >"./$name"
done
dd if=/dev/urandom of=sparse bs=1k count=1 seek=2048 2>/dev/null; echo >capable
find . -exec touch -h -d '2001-02-03 04:05:06' {} +
chown 999:998 .; chmod 2750 .`
	// describeFiles prints that in a way which does not depend on an engine's archives.
	describeFiles = `cd /d; { find . -exec stat -c '%N %F %u:%g %a %Y %t:%T' {} +; ` +
		`find . ! -type d -exec stat -c '%n %h' {} +; find . -type f -exec md5sum {} +; } | sort`

	// netRaw is the file capability cap_net_raw=ep, as the kernel stores it.
	netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

// startMove starts a move as soon as the last one has been cleared up.
func (c *cluster) startMove(t *testing.T, volume string, to *lab.Host) (s *session) {
	t.Helper()
	await.Equal(t, "the last move's being in the way", false, func() bool {
		s = startSession(t, c.Hub.Command(t.Context(), shoal(t), "volume", "move", "-H", c.manager.URL(), volume, to.Name))
		s.expect("\n")
		return strings.Contains(s.output(), "cleared up")
	})
	return s
}

func (c *cluster) move(t *testing.T, volume string, to *lab.Host) {
	t.Helper()
	s := c.startMove(t, volume, to)
	if s.wait() != 0 {
		t.Fatalf("move to %s:\n%s", to.Name, s.output())
	}
	contains(t, s.output(), "Moved volume "+volume+" to "+to.Name)
}

// inVolume runs a script with a volume at /d.
func (d *client) inVolume(volume, script string) string {
	d.t.Helper()
	return d.run("run", "--rm", "--network=none", "-v", volume+":/d", busybox, "sh", "-c", script)
}

func TestVolumeMoveKeepsEveryFileOnEveryEngine(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	name := d.name("data")
	d.run("volume", "create", "--label=tier=db", c.Hosts[0].Name+"/"+name)
	t.Cleanup(func() { d.run("volume", "rm", name) })
	onHost := func(file string) string {
		return filepath.Join(d.run("volume", "inspect", "--format={{.Mountpoint}}", name), file)
	}
	want := d.inVolume(name, awkwardFiles+"\n"+describeFiles)
	check(t, unix.Setxattr(onHost("capable"), "security.capability", []byte(netRaw), 0))

	for _, to := range []*lab.Host{c.Hosts[1], c.Hosts[2], c.Hosts[0]} {
		c.move(t, name, to)
		equal(t, "the files on "+to.Name, lines(d.direct(to).inVolume(name, describeFiles)), lines(want))
	}
	for _, h := range c.Hosts[1:3] {
		await.Equal(t, "what is left on "+h.Name, "", func() string {
			return d.direct(h).run("volume", "ls", "-q", "--filter=name="+name)
		})
	}
	equal(t, "the labels", d.run("volume", "inspect", "--format={{json .Labels}}", name), `{"tier":"db"}`)
	equal(t, "the list", d.run("volume", "ls", "-q", "--filter=name="+name), name)
	capability := make([]byte, len(netRaw))
	_, err := unix.Getxattr(onHost("capable"), "security.capability", capability)
	check(t, err)
	equal(t, "the capability", string(capability), netRaw)
}
