package runflags_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/cli/runflags"
)

// parse returns the request for flags and an image, which spaces separate.
func parse(line string) (query, body string, err error) {
	var run runflags.Flags
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	run.Register(flags)
	if err := flags.Parse(strings.Fields(line)); err != nil {
		return "", "", err
	}
	values, request := run.Request(flags.Arg(0))
	encoded, err := json.Marshal(request)
	return values.Encode(), string(encoded), err
}

func TestRequest(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for name, text := range map[string]string{
		"env":    "\uFEFFconstraint:a==b\r\n# affinity:c==d\n\nKEY=secret\n  affinity:e==f",
		"labels": "a=file\nb=file\n",
		"utf16":  "\xff\xfea\x00=\x00b\x00\r\x00\n\x00",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const gpus = "HostConfig.DeviceRequests.#.[Driver,Count,DeviceIDs]"
	for _, tc := range []struct{ flags, path, want string }{
		{"-m 1.5g --memory-reservation 64m", "HostConfig.[Memory,MemoryReservation]", `[1610612736,67108864]`},
		{"--cpus 4.1", "HostConfig.NanoCpus", `4100000000`},
		{"-c 2 --cpu-quota 5 --cpu-period 7", "HostConfig.[CpuShares,CpuQuota,CpuPeriod]", `[2,5,7]`},

		{"--gpus all", gpus, `[["",-1,null]]`},
		{"--gpus 2 --gpus count=3", gpus, `[["",2,null],["",3,null]]`},
		{"--gpus device=GPU-a", gpus, `[["",0,["GPU-a"]]]`},
		{`--gpus "device=0,1"`, gpus, `[["",0,["0","1"]]]`},
		{"--gpus device=0,1", gpus, `[["",1,["0"]]]`}, // docker's trap, which the manager then refuses
		{"--gpus driver=nvidia", gpus, `[["nvidia",1,null]]`},
		{"--gpus all,capabilities=utility", "HostConfig.DeviceRequests.0.Capabilities", `[["utility","gpu"]]`},
		{
			"--device nvidia.com/gpu=0 --device /dev/fuse --device nvidia.com/gpu=1",
			gpus,
			`[["cdi",0,["nvidia.com/gpu=0","nvidia.com/gpu=1"]]]`,
		},
		{
			"--device /dev/fuse --device nvidia.com/gpu=0 --device /dev/nvidia1:/dev/card:rw",
			"HostConfig.Devices.#.PathOnHost",
			`["/dev/fuse","/dev/nvidia1"]`,
		},

		{"-e KEY=secret -e HOME -e constraint:a==b,c --env reschedule:off", "Env", `["constraint:a==b,c","reschedule:off"]`},
		{"-e whitelist:node==n1 --env-file env", "Env", `["constraint:a==b","affinity:e==f","whitelist:node==n1"]`},
		{"-l a=1,2=3 -l c --label-file labels", "Labels", `{"a":"1,2=3","b":"file","c":""}`},
		{"--label-file utf16", "Labels", `{"a":"b"}`},

		{
			"-p 80:8 -p 127.0.0.1:81:8",
			"HostConfig.PortBindings",
			`{"8/tcp":[{"HostIp":"","HostPort":"80"},{"HostIp":"127.0.0.1","HostPort":"81"}]}`,
		},
		{"-p published=53,target=5,protocol=udp", "HostConfig.PortBindings", `{"5/udp":[{"HostIp":"","HostPort":"53"}]}`},
		{"--expose 7-8/udp -p 9", "ExposedPorts.@keys", `["7/udp","8/udp","9/tcp"]`},
		{
			"--net b --network name=a,alias=x",
			"[HostConfig.NetworkMode,NetworkingConfig.EndpointsConfig.@keys]",
			`["b",["a","b"]]`,
		},
		{"--network name=a,gw-priority=3", "NetworkingConfig.EndpointsConfig.a.GwPriority", `3`},
		{"--network container:db", "[HostConfig.NetworkMode,NetworkingConfig.EndpointsConfig]", `["container:db",{}]`},

		{
			"-v data:/d:ro -v /anonymous -v ./here:/h",
			"HostConfig.Binds",
			`["data:/d:ro","` + filepath.Join(dir, "here") + `:/h"]`,
		},
		{"--mount type=bind,src=.,dst=/h,ro", "HostConfig.Mounts.0.[Type,Source,Target]", `["bind","` + dir + `","/h"]`},
		{
			"--mount dst=/a,ro --mount dst=/b,readonly=false --mount dst=/c,readonly=1",
			"HostConfig.Mounts.#.[Target,ReadOnly]",
			`[["/a",true],["/b"],["/c",true]]`,
		},
		{
			`--mount source=v,target=/v,volume-driver=nfs,"volume-opt=o=a,b"`,
			"HostConfig.Mounts.0.[Type,VolumeOptions.DriverConfig]",
			`["volume",{"Name":"nfs","Options":{"o":"a,b"}}]`,
		},
		{
			"--link a:b --volumes-from c --pid container:d --ipc host",
			"HostConfig.[Links,VolumesFrom,PidMode,IpcMode]",
			`[["a:b"],["c"],"container:d","host"]`,
		},
		{
			"--annotation a=b --health-start-interval 1s",
			"[HostConfig.Annotations,Healthcheck]",
			`[{"a":"b"},{"StartInterval":1000000000}]`,
		},
	} {
		_, body, err := parse(tc.flags + " busybox")
		if got := gjson.Get(body, tc.path).Raw; err != nil || got != tc.want {
			t.Errorf("%s: %s is %s, %v; want %s", tc.flags, tc.path, got, err, tc.want)
		}
	}
}

func TestQuery(t *testing.T) {
	t.Setenv("DOCKER_DEFAULT_PLATFORM", "arm64")
	tests := map[string]string{
		"--name web busybox": "name=web&platform=arm64", "--platform amd64 busybox": "name=&platform=amd64",
	}
	for line, want := range tests {
		if got, _, err := parse(line); err != nil || got != want {
			t.Errorf("%s: the query is %s, %v; want %s", line, got, err, want)
		}
	}
}

func TestFlagsWithoutBearingChangeNothing(t *testing.T) {
	_, want, _ := parse("busybox")
	_, got, err := parse("-dit --rm --restart always -w /app -u 0 -h box -a stdin -P " +
		"--entrypoint sh --privileged --sig-proxy=false busybox")
	if err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestMalformedFlags(t *testing.T) {
	for line, want := range map[string]string{
		"-m lots":                 "invalid size",
		"--cpus many":             "as a rational number",
		"--cpus 0.0000000001":     "too precise",
		"--cpus 1e10":             "too large",
		"--gpus=":                 `"--gpus"`,
		"--gpus GPU-a":            `either "all" or an integer`,
		"--gpus 1,count=2":        "'count' can be specified only once",
		"--gpus colour=red":       "unexpected key 'colour'",
		"-p 80:http":              "--publish",
		"--expose 80:80":          "--publish is for host ports",
		"--network alias=a":       "name/id is not specified",
		"--network=":              "no name",
		"--net a --net a":         "given twice",
		"--mount src=a":           "no target",
		"--mount dst=/a,sauce=b":  "unknown option 'sauce'",
		"--env-file no/such/file": "no/such/file",
		"--memroy 1g":             "unknown flag",
	} {
		if _, _, err := parse(line + " busybox"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", line, err, want)
		}
	}
}
