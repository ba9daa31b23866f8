package spec

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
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
// the same for a request and for the inspect of its container, whatever an engine fills in. A request's borrowed mounts
// are those that it takes from other containers, and for which its copy will ask.
func (c *Container) Powers(borrowed ...mount.Mount) string {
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
	for key, value := range h.Annotations { // A runtime may pass them to systemd.
		powers = append(powers, "annotation "+key+"="+value)
	}
	engineAddsLabels := h.Privileged || h.PidMode != "" || h.IpcMode.IsHost() || h.IpcMode.IsContainer()
	for _, option := range h.SecurityOpt {
		if !engineAddsLabels || !strings.HasPrefix(option, "label") {
			powers = append(powers, option)
		}
	}
	mounting := Container{Host: container.HostConfig{Binds: h.Binds, Mounts: slices.Concat(h.Mounts, borrowed)}}
	for _, path := range mounting.HostPaths() {
		powers = append(powers, fmt.Sprint("bind ", path, mounting.OnlyReads(path)))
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
