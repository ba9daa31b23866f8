// Package runflags turns the flags of docker run into a request to create a container.
//
// The request has only what affects the choice of a node, so it is good for asking where a container would go,
// but not for running one. Every other flag is accepted and dropped. A user can therefore paste a whole command
// line, and the secrets in its environment are not sent anywhere.
//
// The values of the flags are parsed by docker/cli wherever it exports a parser. The list of flags is our own,
// and so is the code for --volume, --device and --publish, because docker/cli keeps those unexported. The only
// way to them is to run its create command against a fake engine. That would link in all of docker's commands,
// and with them swarmkit, gRPC and the OpenTelemetry exporters.
package runflags

import (
	"net/url"
	"os"
	"slices"

	"github.com/docker/cli/opts"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-connections/nat"
	mobycontainer "github.com/moby/moby/api/types/container"
	mobymount "github.com/moby/moby/api/types/mount"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
)

// Flags holds the values of the flags. The zero value is ready for Register.
type Flags struct {
	name, platform string
	host           container.HostConfig
	health         container.HealthConfig
	exposed        nat.PortSet
	endpoints      map[string]*network.EndpointSettings
	mounts         opts.MountOpt
	gpus           opts.GpuOpts
	cdiDevices     []string

	env, labels, annotations []string
	// Entries from flags override those from files, whatever their order on the command line.
	fileEnv, fileLabels []string
}

// Body is the body of a create request.
type Body struct {
	container.Config
	HostConfig       hostConfig
	NetworkingConfig network.NetworkingConfig
}

// hostConfig overrides the two fields that docker/cli fills with types from a newer API module. Their JSON is the same.
type hostConfig struct {
	container.HostConfig
	Mounts         []mobymount.Mount `json:",omitempty"`
	DeviceRequests []mobycontainer.DeviceRequest
}

// Register adds docker run's flags to an empty set. Those that have no usage text are hidden from the help.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.exposed, f.host.PortBindings, f.endpoints = nat.PortSet{}, nat.PortMap{}, map[string]*network.EndpointSettings{}

	flags.StringVar(&f.name, "name", "", "the container's `name`")
	flags.StringVar(&f.platform, "platform", os.Getenv("DOCKER_DEFAULT_PLATFORM"),
		"the `platform` to run on, such as linux/arm64")
	flags.StringArrayVarP(&f.env, "env", "e", nil,
		"a `directive` such as constraint:zone==eu; other variables are not sent")
	flags.Func("env-file", "a `file` of what --env takes", appendFile(&f.fileEnv, os.LookupEnv))
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "a `key=value` such as shoal.spread=zone")
	flags.Func("label-file", "a `file` of what --label takes", appendFile(&f.fileLabels, nil))

	flags.FuncP("memory", "m", "memory limit, a `size` such as 512m", (*opts.MemBytes)(&f.host.Memory).Set)
	flags.Func("memory-reservation", "soft memory limit, a `size`", (*opts.MemBytes)(&f.host.MemoryReservation).Set)
	flags.Func("cpus", "`number` of CPUs", f.setCPUs)
	flags.Int64VarP(&f.host.CPUShares, "cpu-shares", "c", 0, "CPU weight; with --classic, a number of CPUs")
	flags.Int64Var(&f.host.CPUQuota, "cpu-quota", 0, "CPU time in each period, in microseconds")
	flags.Int64Var(&f.host.CPUPeriod, "cpu-period", 0, "length of that period, in microseconds")
	flags.Func("gpus", "`GPUs`: all, a count, or '\"device=0,1\"'", f.gpus.Set)
	flags.Func("device", "a `device` such as /dev/fuse or nvidia.com/gpu=0", f.addDevice)
	flags.StringVar(&f.host.Runtime, "runtime", "", "the `runtime` to use")
	flags.StringVar(&f.host.LogConfig.Type, "log-driver", "", "the log `driver`")
	flags.StringVar(&f.host.CpusetCpus, "cpuset-cpus", "", "the `CPUs` to run on, such as 0-3")

	flags.FuncP("publish", "p", "a `port` to publish, such as 8080:80", f.publish)
	flags.Func("expose", "a `port` or range, which counts with --network host", f.expose)
	flags.Func("network", "a `network` to join (also --net)", f.joinNetwork)

	flags.FuncP("volume", "v", "a `volume` or host path to mount", f.addVolume)
	flags.Func("mount", "a `mount` such as type=volume,src=data,dst=/data", f.addMount)
	flags.StringVar(&f.host.VolumeDriver, "volume-driver", "", "the `driver` of new volumes")

	flags.StringArrayVar(&f.host.VolumesFrom, "volumes-from", nil, "a `container` whose volumes to mount")
	flags.StringArrayVar(&f.host.Links, "link", nil, "a `container` to link to")
	flags.StringVar((*string)(&f.host.PidMode), "pid", "", "PID `namespace`, such as container:db")
	flags.StringVar((*string)(&f.host.IpcMode), "ipc", "", "IPC `namespace`, such as container:db")

	flags.Func("net", "", f.joinNetwork)

	// These affect placement only because some engines do not support them.
	f.host.PidsLimit = flags.Int64("pids-limit", 0, "")
	flags.StringArrayVar(&f.host.SecurityOpt, "security-opt", nil, "")
	flags.StringVar(&f.host.CpusetMems, "cpuset-mems", "", "")
	flags.StringArrayVar(&f.annotations, "annotation", nil, "")
	flags.StringVar((*string)(&f.host.CgroupnsMode), "cgroupns", "", "")
	flags.DurationVar(&f.health.StartInterval, "health-start-interval", 0, "")

	registerIgnored(flags)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Usage == "" })
}

// Request returns the query and the body of a create request.
func (f *Flags) Request(image string) (url.Values, Body) {
	labels := opts.ConvertKVStringsToMap(slices.Concat(f.fileLabels, f.labels))
	body := Body{
		Config:           container.Config{Image: image, ExposedPorts: f.exposed, Labels: labels},
		HostConfig:       hostConfig{HostConfig: f.host, Mounts: f.mounts.Value(), DeviceRequests: f.gpus.Value()},
		NetworkingConfig: network.NetworkingConfig{EndpointsConfig: f.endpoints},
	}
	var directives spec.Directives
	for _, entry := range slices.Concat(f.fileEnv, f.env) {
		if directives.Take(entry) || engine.NamesGPUs([]string{entry}) {
			body.Env = append(body.Env, entry)
		}
	}
	if f.health.StartInterval != 0 {
		body.Healthcheck = &f.health
	}
	host := &body.HostConfig
	host.Annotations = opts.ConvertKVStringsToMap(f.annotations)
	if len(f.cdiDevices) > 0 {
		cdi := mobycontainer.DeviceRequest{Driver: "cdi", DeviceIDs: f.cdiDevices}
		host.DeviceRequests = append(slices.Clip(host.DeviceRequests), cdi)
	}
	return url.Values{"name": {f.name}, "platform": {f.platform}}, body
}
