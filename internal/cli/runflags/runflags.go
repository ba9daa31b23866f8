// Package runflags turns the flags of docker run into a request to create a container.
//
// The request has only what bears on the choice of a node, so it is fit to ask about and
// not to run. Every other flag is accepted and dropped: a whole command line can be
// pasted, and the secrets in its environment go nowhere.
package runflags

import (
	"errors"
	"math/big"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-connections/nat"
	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
)

// Flags holds what a command line has said. The zero value is ready for Register.
type Flags struct {
	name, platform string
	host           container.HostConfig
	health         container.HealthConfig
	exposed        nat.PortSet
	endpoints      map[string]*network.EndpointSettings
	cdiDevices     []string

	env, labels []string
	// Entries from files yield to those from flags, whatever their order.
	fileEnv, fileLabels []string
}

// Register adds docker run's flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.exposed, f.host.PortBindings, f.endpoints = nat.PortSet{}, nat.PortMap{}, map[string]*network.EndpointSettings{}

	flags.StringVar(&f.name, "name", "", "the container's `name`")
	flags.StringVar(&f.platform, "platform", os.Getenv("DOCKER_DEFAULT_PLATFORM"), "the `platform` to run on, such as linux/arm64")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "a `directive` such as constraint:zone==eu; other variables are not sent")
	flags.Func("env-file", "a `file` of what --env takes", appendLines(&f.fileEnv))
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "a `key=value` such as shoal.spread=zone")
	flags.Func("label-file", "a `file` of what --label takes", appendLines(&f.fileLabels))

	flags.FuncP("memory", "m", "memory limit, a `size` such as 512m", setSize(&f.host.Memory))
	flags.Func("memory-reservation", "soft memory limit, a `size`", setSize(&f.host.MemoryReservation))
	flags.Func("cpus", "`number` of CPUs", f.setCPUs)
	flags.Int64VarP(&f.host.CPUShares, "cpu-shares", "c", 0, "CPU weight; with --classic, a number of CPUs")
	flags.Int64Var(&f.host.CPUQuota, "cpu-quota", 0, "CPU time in each period, in microseconds")
	flags.Int64Var(&f.host.CPUPeriod, "cpu-period", 0, "length of that period, in microseconds")
	flags.Func("gpus", "`GPUs`: all, a count, or '\"device=0,1\"'", f.addGPUs)
	flags.Func("device", "a `device` such as /dev/fuse or nvidia.com/gpu=0", f.addDevice)
	flags.StringVar(&f.host.Runtime, "runtime", "", "the `runtime` to use")
	flags.StringVar(&f.host.LogConfig.Type, "log-driver", "", "the log `driver`")
	flags.StringVar(&f.host.CpusetCpus, "cpuset-cpus", "", "the `CPUs` to run on, such as 0-3")

	flags.FuncP("publish", "p", "a `port` to publish, such as 8080:80", f.publish)
	flags.Func("expose", "a `port` or range, which counts with --network host", f.expose)
	flags.Func("network", "a `network` to join (also --net)", f.joinNetwork)
	flags.Func("net", "", f.joinNetwork)

	flags.FuncP("volume", "v", "a `volume` or host path to mount", f.addVolume)
	flags.Func("mount", "a `mount` such as type=volume,src=data,dst=/data", f.addMount)
	flags.StringVar(&f.host.VolumeDriver, "volume-driver", "", "the `driver` of new volumes")

	flags.StringArrayVar(&f.host.VolumesFrom, "volumes-from", nil, "a `container` whose volumes to mount")
	flags.StringArrayVar(&f.host.Links, "link", nil, "a `container` to link to")
	flags.StringVar((*string)(&f.host.PidMode), "pid", "", "PID `namespace`, such as container:db")
	flags.StringVar((*string)(&f.host.IpcMode), "ipc", "", "IPC `namespace`, such as container:db")

	// These matter only in that some engines lack them.
	f.host.PidsLimit = flags.Int64("pids-limit", 0, "")
	flags.StringArrayVar(&f.host.SecurityOpt, "security-opt", nil, "")
	flags.StringVar(&f.host.CpusetMems, "cpuset-mems", "", "")
	flags.Func("annotation", "", f.annotate)
	flags.StringVar((*string)(&f.host.CgroupnsMode), "cgroupns", "", "")
	flags.DurationVar(&f.health.StartInterval, "health-start-interval", 0, "")
	for _, name := range []string{"net", "pids-limit", "security-opt", "cpuset-mems", "annotation", "cgroupns", "health-start-interval"} {
		flags.Lookup(name).Hidden = true
	}
	registerIgnored(flags)
}

// Request returns the query and the body of a create.
func (f *Flags) Request(image string) (url.Values, container.CreateRequest) {
	config := &container.Config{Image: image, ExposedPorts: f.exposed, Labels: map[string]string{}}
	var directives spec.Directives
	for _, entry := range slices.Concat(f.fileEnv, f.env) {
		if directives.Take(entry) || engine.NamesGPUs([]string{entry}) {
			config.Env = append(config.Env, entry)
		}
	}
	for _, pair := range slices.Concat(f.fileLabels, f.labels) {
		put(&config.Labels, pair)
	}
	if f.health.StartInterval != 0 {
		config.Healthcheck = &f.health
	}
	host := f.host
	if len(f.cdiDevices) > 0 {
		host.DeviceRequests = append(slices.Clip(host.DeviceRequests), container.DeviceRequest{Driver: "cdi", DeviceIDs: f.cdiDevices})
	}
	return url.Values{"name": {f.name}, "platform": {f.platform}},
		container.CreateRequest{Config: config, HostConfig: &host, NetworkingConfig: &network.NetworkingConfig{EndpointsConfig: f.endpoints}}
}

// setCPUs counts exactly, as docker does: a float would make 4.1 CPUs a billionth less.
func (f *Flags) setCPUs(text string) error {
	cpus, ok := new(big.Rat).SetString(text)
	if !ok {
		return errors.New("want a number such as 1.5")
	}
	nano := cpus.Mul(cpus, big.NewRat(1e9, 1))
	if !nano.IsInt() || !nano.Num().IsInt64() {
		return errors.New("the number is too precise or too large")
	}
	f.host.NanoCPUs = nano.Num().Int64()
	return nil
}

func (f *Flags) annotate(pair string) error {
	put(&f.host.Annotations, pair)
	return nil
}

func setSize(bytes *int64) func(string) error {
	return func(text string) (err error) {
		*bytes, err = units.RAMInBytes(text)
		return err
	}
}

// appendLines reads a file as --env-file and --label-file do.
func appendLines(entries *[]string) func(string) error {
	return func(path string) error {
		text, err := os.ReadFile(path)
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
			if line = strings.TrimRight(strings.TrimLeft(line, " \t"), "\r\n"); line != "" && line[0] != '#' {
				*entries = append(*entries, line)
			}
		}
		return err
	}
}
