package runflags

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-connections/nat"
)

// publish takes [[IP:]PUBLISHED:]TARGET[/PROTOCOL], or the same in fields.
func (f *Flags) publish(text string) error {
	if strings.Contains(text, "=") {
		parts := map[string]string{"protocol": "tcp"}
		for pair := range strings.SplitSeq(text, ",") {
			put(&parts, pair)
		}
		text = parts["published"] + ":" + parts["target"] + "/" + parts["protocol"]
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

// joinNetwork takes a name, or fields. The first network is the container's mode.
func (f *Flags) joinNetwork(text string) error {
	name, endpoint, err := parseNetwork(text)
	switch {
	case err != nil:
		return err
	case f.endpoints[name] != nil:
		return fmt.Errorf("network %s is given twice", name)
	case f.host.NetworkMode == "":
		f.host.NetworkMode = container.NetworkMode(name)
	}
	if !container.NetworkMode(name).IsContainer() {
		f.endpoints[name] = endpoint
	}
	return nil
}

func parseNetwork(text string) (name string, endpoint *network.EndpointSettings, err error) {
	endpoint = &network.EndpointSettings{}
	if text != "" && !strings.Contains(text, "=") {
		return text, endpoint, nil
	}
	err = eachField(text, func(x field) (err error) {
		switch value := strings.TrimSpace(x.value); strings.ToLower(strings.TrimSpace(x.key)) {
		case "name":
			name = value
		case "mac-address":
			endpoint.MacAddress = value
		case "driver-opt":
			put(&endpoint.DriverOpts, value)
		case "gw-priority":
			endpoint.GwPriority, err = strconv.Atoi(value)
		case "alias", "ip", "ip6", "link-local-ip":
		default:
			err = fmt.Errorf("unknown key %q", x.key)
		}
		return err
	})
	if err == nil && name == "" {
		err = errors.New("the network has no name")
	}
	return name, endpoint, err
}
