// Package gpu finds a machine's GPUs, and writes and reads the node label that lists them.
package gpu

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxDevices is more GPUs than a machine can have.
const maxDevices = 256

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9:/_.-]*$`)

// Device is one GPU. Either name may be empty.
type Device struct{ Index, UUID string }

// Parse reads "none", a count, or a list with commas of indexes, UUIDs or INDEX=UUID
// pairs. A list may start with "device=", and must if it is one index.
func Parse(text string) (devices []Device, err error) {
	text = strings.TrimSpace(text)
	if text == "" || text == "none" {
		return nil, nil
	}
	if count, err := strconv.Atoi(text); !errors.Is(err, strconv.ErrSyntax) {
		if count < 0 || count > maxDevices {
			return nil, fmt.Errorf("a machine has 0 to %d GPUs", maxDevices)
		}
		for i := range count {
			devices = append(devices, Device{Index: strconv.Itoa(i)})
		}
		return devices, nil
	}
	entries := strings.Split(strings.TrimPrefix(text, "device="), ",")
	if len(entries) > maxDevices {
		return nil, fmt.Errorf("a machine has at most %d GPUs", maxDevices)
	}
	var seen []string
	for _, entry := range entries {
		var d Device
		for name := range strings.SplitSeq(entry, "=") {
			name = strings.TrimSpace(name)
			if slices.Contains(seen, name) {
				return nil, fmt.Errorf("GPU %s is named twice", name)
			}
			if !d.setName(name) {
				return nil, fmt.Errorf("%q is no GPU: want a count, or a list of indexes or UUIDs such as device=0,2",
					strings.TrimSpace(entry))
			}
			seen = append(seen, name)
		}
		devices = append(devices, d)
	}
	return devices, nil
}

// setName sets d's index or its UUID, whichever the name is. It returns false if the name is malformed, or if d has
// one of that kind already.
func (d *Device) setName(name string) bool {
	field := &d.UUID
	switch {
	case !validName.MatchString(name):
		return false
	case strings.Trim(name, "0123456789:") == "": // An index such as 0:1 is a MIG instance.
		field = &d.Index
	case !strings.Contains(name, "-"):
		return false
	}
	if *field != "" {
		return false
	}
	*field = name
	return true
}

// Format writes devices as [Parse] reads them.
func Format(devices []Device) string {
	if len(devices) == 0 {
		return "none"
	}
	entries := make([]string, len(devices))
	for i, d := range devices {
		entries[i] = strings.Trim(d.Index+"="+d.UUID, "=")
	}
	return "device=" + strings.Join(entries, ",")
}
