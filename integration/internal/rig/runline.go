package rig

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// word is an argument as a shell would see it, if it knew only single quotes.
var word = regexp.MustCompile(`'[^']*'|\S+`)

// parseRun turns the arguments of docker run into the request that the CLI
// would send. Without an image and a command it makes a sleeping busybox.
//
// It does not use the product's parser for `shoal explain`, which drops flags that
// do not affect placement, and whose mistakes the tests would then share.
func parseRun(line string) (url.Values, container.CreateRequest, error) {
	var (
		config = &container.Config{Image: simengine.Busybox, Cmd: []string{"sleep", "infinity"}, Labels: map[string]string{}}
		host   = &container.HostConfig{}
		query  = url.Values{}
		ports  []string
		cpus   float64
	)
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	for _, key := range []string{"name", "platform"} {
		flags.Func(key, "", func(value string) error { query.Set(key, value); return nil })
	}
	flags.FuncP("label", "l", "", func(label string) error {
		key, value, _ := strings.Cut(label, "=")
		config.Labels[key] = value
		return nil
	})
	flags.FuncP("memory", "m", "", size(&host.Memory))
	flags.Func("memory-reservation", "", size(&host.MemoryReservation))
	flags.Func("gpus", "", func(value string) error {
		request, err := parseGPUs(value)
		host.DeviceRequests = append(host.DeviceRequests, request)
		return err
	})
	flags.Float64Var(&cpus, "cpus", 0, "")
	flags.Int64Var(&host.CPUShares, "cpu-shares", 0, "")
	flags.StringArrayVarP(&config.Env, "env", "e", nil, "")
	flags.StringArrayVarP(&ports, "publish", "p", nil, "")
	flags.BoolVarP(&host.PublishAllPorts, "publish-all", "P", false, "")
	flags.StringArrayVarP(&host.Binds, "volume", "v", nil, "")
	flags.StringArrayVar(&host.Links, "link", nil, "")
	flags.StringArrayVar(&host.VolumesFrom, "volumes-from", nil, "")
	flags.StringToStringVar(&host.Annotations, "annotation", nil, "")
	flags.StringVar((*string)(&host.NetworkMode), "network", "default", "")
	flags.StringVar((*string)(&host.PidMode), "pid", "", "")
	flags.StringVar((*string)(&host.IpcMode), "ipc", "", "")
	flags.StringVar((*string)(&host.RestartPolicy.Name), "restart", "", "")
	flags.BoolVar(&host.AutoRemove, "rm", false, "")
	flags.BoolVarP(&config.OpenStdin, "interactive", "i", false, "")

	args := word.FindAllString(line, -1)
	for i, arg := range args {
		args[i] = strings.Trim(arg, "'")
	}
	err := flags.Parse(args)
	if err == nil {
		config.ExposedPorts, host.PortBindings, err = nat.ParsePortSpecs(ports)
	}
	if err != nil {
		return nil, container.CreateRequest{}, fmt.Errorf("docker run %s: %w", line, err)
	}
	if flags.NArg() > 0 {
		config.Image, config.Cmd = flags.Arg(0), flags.Args()[1:]
	}
	config.StdinOnce, host.NanoCPUs = config.OpenStdin, int64(cpus*1e9)
	return query, container.CreateRequest{Config: config, HostConfig: host}, nil
}

// parseGPUs takes a count, "all", or "device=" and a list.
func parseGPUs(value string) (request container.DeviceRequest, err error) {
	request.Capabilities = [][]string{{"gpu"}}
	switch devices, named := strings.CutPrefix(value, "device="); {
	case named:
		request.DeviceIDs = strings.Split(devices, ",")
	case value == "all":
		request.Count = -1
	default:
		request.Count, err = strconv.Atoi(value)
	}
	return request, err
}

func size(bytes *int64) func(string) error {
	return func(text string) (err error) {
		*bytes, err = units.RAMInBytes(text)
		return err
	}
}
