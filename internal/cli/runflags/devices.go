package runflags

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
)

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

func (f *Flags) addGPUs(text string) error {
	request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
	seen := map[string]bool{}
	err := eachField(text, func(x field) (err error) {
		if x.bare {
			x.key, x.value = "count", x.key
		}
		if seen[x.key] {
			return fmt.Errorf("%s is given twice", x.key)
		}
		seen[x.key] = true
		switch x.key {
		case "count":
			request.Count, err = parseCount(x.value)
		case "device":
			request.DeviceIDs = strings.Split(x.value, ",")
		case "driver":
			request.Driver = x.value
		case "capabilities":
			request.Capabilities = [][]string{append(strings.Split(x.value, ","), "gpu")}
		case "options":
		default:
			err = fmt.Errorf("unknown key %q", x.key)
		}
		return err
	})
	if !seen["count"] && !seen["device"] {
		request.Count = 1
	}
	f.host.DeviceRequests = append(f.host.DeviceRequests, request)
	return err
}

func parseCount(text string) (int, error) {
	if text == "all" {
		return -1, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf(`%q is neither a count nor all: write a list of devices as '"device=0,1"'`, text)
	}
	return count, nil
}
