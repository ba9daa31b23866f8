package runflags

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/mount"
)

func (f *Flags) addVolume(text string) error {
	source, rest, hasSource := strings.Cut(text, ":")
	if !hasSource {
		return nil // an anonymous volume can be made anywhere
	}
	source, err := absolute(source)
	f.host.Binds = append(f.host.Binds, source+":"+rest)
	return err
}

func (f *Flags) addMount(text string) error {
	var (
		m      = mount.Mount{Type: mount.TypeVolume}
		bind   mount.BindOptions
		volume = mount.VolumeOptions{DriverConfig: &mount.Driver{}}
	)
	err := eachField(text, func(x field) (err error) {
		switch strings.ToLower(x.key) {
		case "type":
			m.Type = mount.Type(strings.ToLower(x.value))
		case "source", "src":
			m.Source, err = absolute(x.value)
		case "target", "destination", "dst":
			m.Target = x.value
		case "bind-recursive":
			bind.ReadOnlyForceRecursive = x.value == "readonly"
		case "volume-subpath":
			volume.Subpath = x.value
		case "volume-label":
			put(&volume.Labels, x.value)
		case "volume-driver":
			volume.DriverConfig.Name = x.value
		case "volume-opt":
			put(&volume.DriverConfig.Options, x.value)
		case "readonly", "ro":
			if m.ReadOnly = true; !x.bare {
				m.ReadOnly, err = strconv.ParseBool(x.value)
			}
		case "consistency", "bind-propagation", "bind-nonrecursive", "volume-nocopy", "image-subpath", "tmpfs-size", "tmpfs-mode":
		default:
			err = fmt.Errorf("unknown key %q", x.key)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case m.Target == "":
		return errors.New("the mount has no target")
	case m.Type == mount.TypeBind:
		m.BindOptions = &bind
	case m.Type == mount.TypeVolume:
		m.VolumeOptions = &volume
	}
	f.host.Mounts = append(f.host.Mounts, m)
	return nil
}

// absolute resolves a source such as ./data, and leaves a volume's name as it is.
func absolute(source string) (string, error) {
	if strings.HasPrefix(source, ".") {
		return filepath.Abs(source)
	}
	return source, nil
}
