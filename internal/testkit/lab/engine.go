package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An Engine is one of the builds of Docker that scripts/setup fetches.
type Engine string

// The engines differ in the ways that matter to a cluster: API version and image store.
const (
	Old        Engine = "old"        // the distribution's own: 20.10 on Debian 12
	Classic    Engine = "classic"    // 28, with the classic image store
	Containerd Engine = "containerd" // 29, with the containerd image store
)

func (e Engine) dir() string { return Tool(filepath.Join("engines", string(e))) }

func (e Engine) dockerd() string { return filepath.Join(e.dir(), "dockerd") }

// engineConfig is daemon.json.
type engineConfig struct {
	DataRoot           string          `json:"data-root"`
	CgroupParent       string          `json:"cgroup-parent"`
	ExecOpts           []string        `json:"exec-opts"`
	Labels             []string        `json:"labels,omitempty"`
	InsecureRegistries []string        `json:"insecure-registries"`
	Features           map[string]bool `json:"features,omitempty"`
	KeyPath            string          `json:"deprecated-key-path,omitempty"`
}

func (h *Host) engineConfigPath() string { return filepath.Join(h.Dir, "daemon.json") }

func (h *Host) writeEngineConfig(ctx context.Context) error {
	config := engineConfig{
		DataRoot:           filepath.Join(h.Dir, "docker"),
		CgroupParent:       "/" + h.cgroup(),
		ExecOpts:           []string{"native.cgroupdriver=cgroupfs"},
		Labels:             h.Spec.Labels,
		InsecureRegistries: []string{subnet.String()},
	}
	switch h.Spec.Engine {
	case Old:
		version, err := h.Output(ctx, Old.dockerd(), "--version")
		if err != nil {
			return err
		}
		// 20.10 takes its ID from this key, which by default is one file in /etc.
		if strings.Contains(version, "version 20.") {
			config.KeyPath = filepath.Join(h.Dir, "key.json")
		}
	case Classic:
		config.Features = map[string]bool{"containerd-snapshotter": false}
	case Containerd:
		// The distribution's runc may be too old for time namespaces.
		config.Features = map[string]bool{"containerd-snapshotter": true, "time-namespaces": false}
	}
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(h.engineConfigPath(), text, 0o600)
}

// bootScript runs as process 1 of a PID namespace, so that its death takes every container with it.
// /run starts empty, as after a reboot. /opt is read-only because containerd would leave folders there.
const bootScript = `set -e
PATH=$0:$PATH
mount -t tmpfs tmpfs /run
[ ! -d /opt ] || { mount --rbind /opt /opt && mount -o remount,bind,ro /opt; }
mount --make-rshared /
exec docker-init -- dockerd "$@"`

func (h *Host) engineCommand() *exec.Cmd {
	args := []string{
		"--mount", "--mount-proc", "--propagation", "slave", "sh", "-c", bootScript, h.Spec.Engine.dir(),
		"--config-file", h.engineConfigPath(),
		"--host", h.EngineURL(),
		"--host", "unix:///run/docker.sock", // for containers that mount it
	}
	if h.Spec.TCP {
		args = append(args, "--host", fmt.Sprintf("tcp://0.0.0.0:%d", enginePort), "--tls=false")
	}
	cmd := h.Command(context.Background(), "unshare", args...)
	cmd.SysProcAttr = initAttr()
	return cmd
}
