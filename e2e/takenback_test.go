package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// This file has the sequences of calls that can be met only if an earlier placement is taken back.

// reaches waits until a container can ping each of the names.
func (d *client) reaches(container string, names ...string) {
	d.t.Helper()
	for _, name := range names {
		await.Equal(d.t, "the status of a ping to "+name, 0, func() int {
			return d.try("exec", container, "ping", "-c1", "-W2", name).Status
		})
	}
}

func TestConnectAfterCreateMovesTheContainer(t *testing.T) {
	c := sharedCluster(t)
	for i, from := range c.Hosts {
		t.Run(string(from.Spec.Engine), func(t *testing.T) {
			t.Parallel()
			d, to := c.client(t), c.Hosts[(i+1)%3]
			network, file := d.bridge("back"), filepath.Join(t.TempDir(), "conf")
			peer := d.idle(on(to), "--network", network, "--network-alias=db")
			check(t, os.WriteFile(file, []byte("copied\n"), 0o600))
			id := d.run("create", firstOn(from), "--volume=/data", busybox, "sleep", "3000")
			d.run("cp", file, id+":/etc/")
			d.run("cp", file, id+":/data/")

			d.run("network", "disconnect", "bridge", id)
			d.run("network", "connect", "--alias=front", network, id)
			d.run("start", id)
			equal(t, "its ID and networks", d.ps("{{.ID}} {{.Networks}}", "--latest"), []string{id[:12] + " " + network})
			equal(t, "its files", d.run("exec", id, "sh", "-c", "stat -c %a /etc/conf; cat /etc/conf /data/conf"),
				"600\ncopied\ncopied")
			d.reaches(id, "db")
			d.reaches(peer, "front")

			// Whatever an engine makes of these settings, they must pass for what the create asked for.
			for _, flags := range []string{
				"--privileged --pid=host --ipc=host --uts=host --userns=host",
				"--cap-add=net_admin --cap-add=all --security-opt=no-new-privileges --security-opt=seccomp=unconfined " +
					"--security-opt=systempaths=unconfined --device=/dev/null:/dev/x --volume=/usr/:/u:ro",
			} {
				id := d.run(slices.Concat([]string{"create", firstOn(from)}, strings.Fields(flags), []string{busybox})...)
				equal(t, "the first node with "+flags, d.nodeOf(id), from.Name)
				d.run("network", "connect", network, id)
			}
		})
	}
}

func TestCreateGathersTheContainersThatItNeeds(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	var ids []string
	for _, h := range c.Hosts {
		id := d.run("create", firstOn(h), "--name", d.name(h.Name), "--volume=/"+h.Name, busybox, "sleep", "3000")
		ids = append(ids, id)
	}
	worker := d.run("create", "--link="+ids[0]+":redis", "--link="+d.name(c.Hosts[1].Name)+":db",
		"--volumes-from="+ids[2], "--pid=container:"+ids[2], busybox, "sleep", "3000")
	// Now they move with their ties.
	for _, h := range c.Hosts {
		d.moveContainer(worker, h)
	}
	d.run(slices.Concat([]string{"start"}, ids, []string{worker})...)
	d.reaches(worker, "redis", "db")
	d.run("exec", worker, "test", "-d", "/"+c.Hosts[2].Name)
	equal(t, "what it asked for", d.inspect(worker, "{{.HostConfig.VolumesFrom}} {{.HostConfig.PidMode}}"),
		fmt.Sprintf("[%s] container:%[1]s", ids[2]))
}

func TestRunGathersVolumesThatWereFilledApart(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	job := []string{"run", "--rm", "--interactive"}
	for _, h := range c.Hosts {
		volume := d.run("volume", "create", d.name(h.Name))
		defer d.run("volume", "rm", volume)
		d.run("run", "--rm", firstOn(h), "--volume="+volume+":/c", busybox,
			"sh", "-c", "chmod 777 /c; echo "+h.Name+" >/c/mark")
		job = append(job, "--volume="+volume+":/c/"+h.Name)
	}
	got := d.pipe(strings.NewReader("stat -c %a /c/*; cat /c/*/mark"), append(job, busybox, "sh")...)
	equal(t, "the job", got, result{Stdout: "777\n777\n777\nnode-1\nnode-2\nnode-3\n"})
}

func TestComposeGathersItsServices(t *testing.T) {
	c := sharedCluster(t)
	d, home := c.client(t), c.Hosts[1]
	proxyNetwork := d.bridge("proxy")
	proxy := d.idle(on(home), "--network", proxyNetwork)
	folder, err := home.PrivateDir(d.label)
	check(t, err)
	d.run("run", "--rm", on(home), "--volume="+folder+":/site", busybox, "sh", "-c", "echo page >/site/index")
	p := d.project(`
services:
  db: {<<: *idle, networks: [private], volumes: ["data:/data"], environment: ["constraint:node==~node-1"]}
  cache: {<<: *idle, networks: [public], environment: ["constraint:node==~node-3"], depends_on: [db]}
  web: {<<: *idle, networks: [private, public, proxy], volumes: ["%s:/site"], depends_on: [db, cache]}
networks: {private: {}, public: {}, proxy: {external: true, name: %s}}
volumes: {data: {}}
`, folder, proxyNetwork)
	defer p.downLeavesNothing()

	p.compose("up --detach")
	equal(t, "nodes", p.nodes(), []string{home.Name})
	equal(t, "the folder", p.compose("exec -T web cat /site/index"), "page")
	d.reaches(p.label+"-web-1", "db", "cache")
	d.reaches(proxy, "web")
	p.upChangesNothing()
}

func TestStartMovesAContainerToWhereThereIsRoom(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Old}, lab.HostSpec{Engine: lab.Containerd})
	d, first := c.client(t), c.Hosts[0]
	total, err := strconv.Atoi(d.direct(first).run("info", "--format={{.MemTotal}}"))
	check(t, err)
	most := fmt.Sprint("--memory=", total*6/10)
	run := d.pipe(strings.NewReader("one\n"), "run", "--interactive", "--name=job", most, firstOn(first), busybox,
		"sh", "-c", "cat >>/tmp/said; cat /tmp/said; exit 4")
	equal(t, "the first run", run, result{Stdout: "one\n", Status: 4})
	d.idle(most, on(first))

	run = d.pipe(strings.NewReader("two\n"), "start", "--attach", "--interactive", "job")
	equal(t, "the second run", run, result{Stdout: "one\ntwo\n", Status: 4})
	equal(t, "the node", d.nodeOf("job"), c.Hosts[1].Name)
	equal(t, "the logs", d.run("logs", "job"), "one\none\ntwo")
}

func TestVolumeKeepsWhatTarWouldLose(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	volume := d.run("volume", "create", d.name("data"))
	defer d.run("volume", "rm", volume)
	d.run("run", "--rm", firstOn(c.Hosts[0]), "--volume="+volume+":/d", busybox, "truncate", "-s", "64M", "/d/f")
	file := func() string { return d.run("volume", "inspect", "--format={{.Mountpoint}}/f", volume) }
	attributes := map[string]string{
		"user.origin": "scanner",
		// The owner and user 1234 may read and write, and nobody else.
		"system.posix_acl_access": "\x02\x00\x00\x00\x01\x00\x06\x00\xff\xff\xff\xff\x02\x00\x06\x00\xd2\x04\x00\x00" +
			"\x04\x00\x00\x00\xff\xff\xff\xff\x10\x00\x06\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff",
	}
	for key, value := range attributes {
		check(t, unix.Setxattr(file(), key, []byte(value), 0))
	}
	in1969 := unix.Timespec{Sec: -86400, Nsec: 123456789}
	check(t, unix.UtimesNano(file(), []unix.Timespec{in1969, in1969}))

	d.run("run", "--rm", on(c.Hosts[2]), "--volume="+volume+":/d", busybox, "true")
	moved := file()
	contains(t, moved, c.Hosts[2].Dir)
	var stat unix.Stat_t
	check(t, unix.Stat(moved, &stat))
	equal(t, "the time", stat.Mtim, in1969)
	equal(t, "its being a hole of 64 MiB", stat.Size == 64<<20 && stat.Blocks < 100, true)
	for key, want := range attributes {
		value := make([]byte, len(want))
		_, err := unix.Getxattr(moved, key, value)
		check(t, err)
		equal(t, key, string(value), want)
	}
}

func TestVolumeStaysWhereItsOwnersWouldChange(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Classic})
	plain, remapped := c.Hosts[0], c.Hosts[1]
	remapped.Crash()
	_, err := remapped.Output(t.Context(), "sh", "-ec", `cd "$0"; chmod a+x . ..
printf '%s:200000:65536\n' nobody nogroup >ids; mount --bind ids /etc/subuid; mount --bind ids /etc/subgid
sed -i 's/^{/{"userns-remap":"nobody:nogroup",/' daemon.json`, remapped.Dir)
	check(t, err)
	check(t, remapped.Boot(t.Context()))
	c.form(t)
	d := c.client(t)

	for from, to := range map[*lab.Host]*lab.Host{plain: remapped, remapped: plain} {
		volume := d.run("volume", "create", from.Name+"/of-"+from.Name)
		_, err := c.Hub.Output(t.Context(), shoal(t), "volume", "move", "-H", c.manager.URL(), volume, to.Name)
		contains(t, fmt.Sprint(err), "userns-remap")
		equal(t, "what "+from.Name+" has", d.direct(from).run("volume", "ls", "--quiet"), "of-"+from.Name)
	}
}
