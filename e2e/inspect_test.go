package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// This file makes the same containers on an engine and through a manager, and compares what each shows of them.

// mayDiffer has the fields in which a manager may differ from the engine. docs/inspect.md has the same list.
var mayDiffer = regexp.MustCompile(`^(` + strings.Join([]string{
	`inspect\.Node\..*`,
	`(inspect\.Config|ps)\.Labels\.(shoal\.node|com\.docker\.swarm\.id)`,
	`ps\.Labels\.com\.docker\.swarm\.(constraints|affinities|whitelists|reschedule-policies)`,
	`inspect\.Image|ps\.ImageID`,
	`.*\.NetworkID`,
	`inspect\.NetworkSettings\.Ports\.\d+/udp\..*|ps\.Ports\.\[\d+,"udp".*`, // The gateway has only TCP.
}, "|") + `)$`)

// ofEachContainer has the fields in which any two containers differ. They must be empty in both or in neither.
var ofEachContainer = regexp.MustCompile(
	`\.(Created|StartedAt|Pid|ps\.Status|Sandbox\w+|EndpointID|GraphDriver\.Data\.\w+)$`)

// runOptions has each option of docker run. A name after @ stands for something that the test has made.
var runOptions = []struct {
	flags string
	// started is set if the container runs. Refusable is set if an engine or its kernel may lack an option.
	started, refusable bool
}{
	{flags: `--env=A=1 --env=affinity:image!=~none --env-file=@file --env=reschedule:off --label=a=b --label-file=@file
		--label=com.docker.swarm.constraints=["zone!=none"] --label=shoal.group=g --entrypoint=env --workdir=/w
		--user=1:2 --group-add=3 --hostname=h --domainname=d --interactive --tty --attach=stdout --stop-signal=USR1
		--init --restart=on-failure:2 --log-driver=local --log-opt=max-size=1m --runtime=runc --isolation=default
		--no-healthcheck`},
	{flags: `--health-cmd=true --health-interval=1h --health-retries=2 --health-start-period=1m --health-timeout=1s
		--cap-add=NET_ADMIN --cap-drop=CHOWN --security-opt=no-new-privileges --read-only --rm --platform=linux
		--sysctl=net.ipv4.ip_forward=1 --ulimit=nofile=100:200 --oom-score-adj=1 --shm-size=1m --cgroup-parent=parent
		--cgroupns=private --add-host=a:192.0.2.1 --dns=192.0.2.2 --dns-option=ndots:2 --dns-search=example.com
		--device=/dev/null:/dev/other --device-cgroup-rule=@rule`},
	{flags: `--cpu-shares=2 --cpu-period=50000 --cpu-quota=1000 --cpuset-cpus=0 --cpuset-mems=0 --memory=16m
		--memory-reservation=8m --memory-swap=32m --memory-swappiness=1 --oom-kill-disable --pids-limit=9
		--blkio-weight=10 --blkio-weight-device=/dev/null:10 --device-read-bps=/dev/null:1
		--device-read-iops=/dev/null:1 --device-write-bps=/dev/null:1 --device-write-iops=/dev/null:1`},
	{flags: `--privileged --network=host --pid=host --ipc=host --uts=host --userns=host --cpus=0.01`},
	{flags: `--network=container:@other --pid=container:@other --ipc=container:@other`},
	{flags: `--volume=@volume:/a:ro --volume=/anonymous --volume=/usr:/b:ro --volume-driver=local --tmpfs=/f:size=1m
		--mount=src=@volume,dst=/c --mount=type=bind,src=/usr,dst=/d,ro --mount=type=tmpfs,dst=/e
		--volumes-from=@other:ro --volume=/var/run/docker.sock:/docker.sock`},
	{started: true, flags: `--publish=80 --publish=127.0.0.1::81 --publish=@port0-@port4:82 --publish=@port5:83
		--publish=84/udp --expose=85 --link=@other:alias`},
	{started: true, flags: `--publish-all --expose=80 --expose=53/udp --mac-address=02:00:00:00:00:01`},
	{started: true, flags: `--network=@network --network-alias=a --ip=@ip4 --ip6=@ip6 --link-local-ip=169.254.1.1`},
	{started: true, flags: `--network=none`},
	{refusable: true, flags: `--annotation=a=b --health-cmd=true --health-start-interval=1s --health-start-period=1m`},
	{refusable: true, flags: `--mount=type=image,src=` + busybox + `,dst=/image`},
	{refusable: true, flags: `--cpu-rt-period=1000 --cpu-rt-runtime=100`},
	{refusable: true, flags: `--storage-opt=size=1g`},
}

// otherOptions are those that runOptions need not have.
const otherOptions = `--name --stop-timeout ` + // Every container has them.
	`--gpus ` + // TestStatedGPUsAreHandedOut has a node with some.
	`--cidfile --detach --detach-keys --help --pull --quiet --sig-proxy --use-api-socket ` + // These are the CLI's own.
	`--cpu-count --cpu-percent --io-maxbandwidth --io-maxiops` // These are for Windows.

func TestInspectIsAnEngines(t *testing.T) {
	c := sharedCluster(t)
	covered := regexp.MustCompile(`--[\w-]+`).FindAllString(fmt.Sprint(runOptions, otherOptions), -1)
	help := c.client(t).run("run", "--help")
	offered := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(help, -1)
	equal(t, "the CLI lists its options", len(offered) > len(runOptions), true)
	for _, match := range offered {
		if !slices.Contains(covered, match[1]) {
			t.Errorf("no case has the option %s", match[1])
		}
	}
	for i, h := range c.Hosts {
		t.Run(string(h.Spec.Engine), func(t *testing.T) {
			t.Parallel()
			compareWithEngine(t, c.client(t), h, i)
		})
	}
}

func compareWithEngine(t *testing.T, d *client, h *lab.Host, index int) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, []byte("B=2\n"), 0o600))
	v4, v6 := fmt.Sprintf("10.62.%d.", index), fmt.Sprintf("fd62:%d::", index+1)
	t.Cleanup(func() { d.run("volume", "rm", "--force", d.name("volume")) })
	network := d.bridge("network", "--subnet="+v4+"0/24", "--ipv6", "--subnet="+v6+"/64")
	d.idle(on(h), "--name", d.name("other"), "--volume", d.name("volume")+":/lent")
	d.run("create", on(h), "--network", network, busybox)
	made := strings.NewReplacer(
		"@file", file, "@other", d.name("other"), "@volume", d.name("volume"), "@network", network,
		"@ip4", v4+"9", "@ip6", v6+"9", "@port", fmt.Sprint(1830+index), "@rule", "c 1:3 r",
	)
	engine := d.direct(h)
	spoken := func(d *client) string { return d.run("version", "--format={{.Client.APIVersion}}") }
	version := spoken(d)
	if own := spoken(engine); versions.LessThan(own, version) {
		version = own
	}

	for i, options := range runOptions {
		flags := []string{on(h), "--name", d.name(fmt.Sprint(i)), "--stop-timeout=0"}
		for flag := range strings.FieldsSeq(options.flags) {
			flags = append(flags, made.Replace(flag))
		}
		got, refusal := d.describeNew(version, flags, options.started)
		want, enginesRefusal := engine.describeNew(version, flags, options.started)
		if (refusal == "") != (enginesRefusal == "") || refusal != "" && !options.refusable {
			t.Errorf("%s: the manager says %q, and the engine %q", options.flags, refusal, enginesRefusal)
			continue
		}
		equal(t, options.flags, got, want)
	}
}

// describeNew makes a container and removes it again. It returns the fields of its inspect and its list entry, or why
// it was refused.
func (d *client) describeNew(version string, flags []string, start bool) (described []string, refusal string) {
	d.t.Helper()
	create := d.command(slices.Concat([]string{"create"}, flags, []string{busybox, "sleep", "3000"})...)
	var complaint strings.Builder
	create.Env, create.Stderr = append(create.Env, "DOCKER_API_VERSION="+version), &complaint
	printed, err := create.Output()
	if err != nil {
		return nil, cmp.Or(complaint.String(), err.Error())
	}
	id := strings.TrimSpace(string(printed))
	call := func(method, path string) string {
		answer := d.call(method, "/v"+version+"/containers/"+path, "", nil).finish()
		if answer.Status >= 300 {
			d.t.Fatalf("%s %s with %s: %s", method, path, flags, answer.Body)
		}
		return strings.NewReplacer(id, "ID", id[:12], "SHORT-ID").Replace(answer.Body)
	}
	defer call("DELETE", id+"?force=1&v=1")
	if start {
		call("POST", id+"/start")
	}
	inspected, listed := call("GET", id+"/json"), call("GET", `json?all=1&filters={"id":["`+id+`"]}`)

	// An engine also makes up the names of anonymous volumes, and the addresses and ports that were left to it.
	isAsked := func(text string) bool { return strings.Contains(strings.Join(flags, " "), text) }
	madeUp := regexp.MustCompile(`[0-9a-f]{64}|(\w\w:){5}\w\w|172\.17\.\d+\.\d+|(?:HostPort="|PublicPort=)(\d+)`)
	for _, field := range slices.Concat(leaves("inspect", gjson.Parse(inspected)), leaves("ps", gjson.Get(listed, "0"))) {
		switch path, value, _ := strings.Cut(field, "="); {
		case mayDiffer.MatchString(path):
		case strings.Contains(path, "Config."):
			described = append(described, field)
		case ofEachContainer.MatchString("." + path):
			described = append(described, fmt.Sprint(path, " is empty: ", value == `""` || value == "0"))
		default:
			described = append(described, madeUp.ReplaceAllStringFunc(field, func(text string) string {
				if value := text[strings.LastIndexAny(text, `="`)+1:]; isAsked("="+value+":") || isAsked("="+value+" ") {
					return text
				}
				return "MADE-UP"
			}))
		}
	}
	return sorted(described), ""
}

// leaves returns each value in a document as PATH=VALUE, empty ones too.
func leaves(path string, value gjson.Result) (all []string) {
	if !value.IsObject() && !value.IsArray() || len(value.Raw) == len("{}") {
		return []string{path + "=" + value.Raw}
	}
	for key, inner := range value.ForEach {
		if identity := inner.Get("[Destination,PrivatePort,Type,IP]"); value.IsArray() && inner.IsObject() &&
			!strings.Contains(path, "Config.") { // Engines shuffle mounts and ports.
			key = identity
		} else if strings.HasSuffix(path, ".Env") || strings.HasSuffix(path, ".Binds") {
			key = gjson.Result{} // The CLI shuffles those.
		}
		all = append(all, leaves(path+"."+key.String(), inner)...)
	}
	return all
}
