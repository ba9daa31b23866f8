package runflags

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/cli/opts"
	"github.com/docker/cli/pkg/kvfile"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/cli/textfile"
)

// setCPUs checks the range first, because the library lets a huge number overflow.
func (f *Flags) setCPUs(text string) (err error) {
	if cpus, _ := strconv.ParseFloat(text, 64); math.Abs(cpus) > math.MaxInt64/1e9 {
		return errors.New("the number is too large")
	}
	f.host.NanoCPUs, err = opts.ParseCPUs(text)
	return err
}

// cdiName is VENDOR/CLASS=NAME. Any other --device is a path, with or without a target and permissions.
var cdiName = regexp.MustCompile(`^[A-Za-z][\w.-]*/[A-Za-z][\w.-]*=[A-Za-z0-9][\w.:-]*$`)

func (f *Flags) addDevice(device string) error {
	if cdiName.MatchString(device) {
		f.cdiDevices = append(f.cdiDevices, device)
	} else {
		path, _, _ := strings.Cut(device, ":")
		f.host.Devices = append(f.host.Devices, container.DeviceMapping{PathOnHost: path})
	}
	return nil
}

func (f *Flags) addVolume(text string) (err error) {
	source, rest, hasSource := strings.Cut(text, ":")
	if !hasSource {
		return nil // an anonymous volume can be made on any node
	}
	if strings.HasPrefix(source, ".") { // a relative path, not a volume's name
		source, err = filepath.Abs(source)
	}
	f.host.Binds = append(f.host.Binds, source+":"+rest)
	return err
}

func (f *Flags) addMount(text string) error {
	if err := f.mounts.Set(text); err != nil {
		return err
	}
	if mounts := f.mounts.Value(); mounts[len(mounts)-1].Target == "" { // the library leaves this check to the engine
		return errors.New("the mount has no target")
	}
	return nil
}

// publish takes [[IP:]PUBLISHED:]TARGET[/PROTOCOL], or the same as KEY=VALUE fields.
func (f *Flags) publish(text string) error {
	if strings.Contains(text, "=") {
		fields := opts.ConvertKVStringsToMap(strings.Split("protocol=tcp,"+text, ","))
		text = fields["published"] + ":" + fields["target"] + "/" + fields["protocol"]
	}
	exposed, bindings, err := nat.ParsePortSpecs([]string{text})
	maps.Copy(f.exposed, exposed)
	for port, published := range bindings {
		f.host.PortBindings[port] = append(f.host.PortBindings[port], published...)
	}
	return err
}

func (f *Flags) expose(text string) error {
	if strings.Contains(text, ":") {
		return errors.New("want a port or a range: --publish is for host ports")
	}
	exposed, _, err := nat.ParsePortSpecs([]string{text})
	maps.Copy(f.exposed, exposed)
	return err
}

// joinNetwork takes a name, or KEY=VALUE fields. The first network is the container's network mode.
func (f *Flags) joinNetwork(text string) error {
	var parsed opts.NetworkOpt
	if err := parsed.Set(text); err != nil {
		return err
	}
	n := parsed.Value()[0]
	switch {
	case n.Target == "":
		return errors.New("the network has no name")
	case f.endpoints[n.Target] != nil:
		return fmt.Errorf("network %s is given twice", n.Target)
	case f.host.NetworkMode == "":
		f.host.NetworkMode = container.NetworkMode(n.Target)
	}
	if !container.NetworkMode(n.Target).IsContainer() {
		f.endpoints[n.Target] = &network.EndpointSettings{
			MacAddress: n.MacAddress, DriverOpts: n.DriverOpts, GwPriority: n.GwPriority,
		}
	}
	return nil
}

// appendFile returns the handler of --env-file or --label-file. lookup, which may be nil, finds the value
// for a line that has only a key.
func appendFile(entries *[]string, lookup func(string) (string, bool)) func(string) error {
	return func(path string) error {
		text, err := textfile.Read(path)
		if err != nil {
			return err
		}
		lines, err := kvfile.ParseFromReader(strings.NewReader(text), lookup)
		*entries = append(*entries, lines...)
		return err
	}
}
