package spec

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// HostNamespace returns the flag by which the container shares a namespace with its host, or "".
func (c *Container) HostNamespace() string {
	if flags := c.hostNamespaces(); len(flags) > 0 {
		return flags[0]
	}
	return ""
}

func (c *Container) hostNamespaces() (flags []string) {
	h := &c.Host
	for _, namespace := range [...]struct {
		flag   string
		isHost bool
	}{
		{"--network host", h.NetworkMode.IsHost()},
		{"--pid host", h.PidMode.IsHost()},
		{"--ipc host", h.IpcMode.IsHost()},
		{"--uts host", h.UTSMode.IsHost()},
		{"--userns host", h.UsernsMode.IsHost()},
	} {
		if namespace.isHost {
			flags = append(flags, namespace.flag)
		}
	}
	return flags
}

// Powers returns a digest of the access to its host that the container has, or "" if that is none. A copy is made from
// what a node says of the original, and a node that could add to that would get hold of other nodes. So the digest is
// the same for a request and for the inspect of its container, whatever an engine fills in.
func (c *Container) Powers() string {
	h := &c.Host
	powers := slices.Concat(c.hostNamespaces(), c.DeviceFiles(), h.DeviceCgroupRules)
	if h.Privileged {
		powers = append(powers, "privileged")
	} else if h.MaskedPaths != nil && len(h.MaskedPaths) == 0 || h.ReadonlyPaths != nil && len(h.ReadonlyPaths) == 0 {
		powers = append(powers, "unmasked")
	}
	for _, capability := range h.CapAdd {
		powers = append(powers, strings.TrimPrefix(strings.ToUpper(capability), "CAP_"))
	}
	for _, option := range h.SecurityOpt {
		if !strings.HasPrefix(option, "label") { // An engine adds these by itself.
			powers = append(powers, option)
		}
	}
	for _, path := range c.HostPaths() {
		powers = append(powers, fmt.Sprint("bind ", path, c.OnlyReads(path)))
	}
	for _, m := range h.Mounts {
		if options := m.VolumeOptions; m.Source != "" && options != nil && options.DriverConfig != nil {
			if device := options.DriverConfig.Options["device"]; device != "" {
				powers = append(powers, "mount "+device)
			}
		}
	}
	if len(powers) == 0 {
		return ""
	}
	slices.Sort(powers)
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(powers), "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:sha256.Size/2])
}
