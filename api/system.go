package api

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (s *server) ping(w http.ResponseWriter, _ *http.Request) error {
	header := w.Header()
	header.Set("Builder-Version", "2")
	header.Set("Cache-Control", "no-cache, no-store, must-revalidate")
	header.Set("Pragma", "no-cache")
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("Swarm", string(swarm.LocalNodeStateInactive))
	_, _ = io.WriteString(w, "OK") // dropped for HEAD
	return nil
}

// serverVersion has the prefix by which tools recognise a cluster.
func (s *server) serverVersion() string { return "swarm/" + s.Version }

func (s *server) version(w http.ResponseWriter, _ *http.Request) error {
	version := types.Version{
		Version:       s.serverVersion(),
		APIVersion:    engine.MaxAPIVersion,
		MinAPIVersion: engine.MinAPIVersion,
		GoVersion:     runtime.Version(),
		Os:            "linux",
		Arch:          runtime.GOARCH,
	}
	version.Platform.Name = "Shoal"
	// The CLI prints the component of this name, and makes up an empty one otherwise.
	version.Components = []types.ComponentVersion{{Name: "Engine", Version: version.Version, Details: map[string]string{
		"ApiVersion": version.APIVersion, "MinAPIVersion": version.MinAPIVersion,
		"GoVersion": version.GoVersion, "Os": version.Os, "Arch": version.Arch, "Experimental": "false",
	}}}
	return writeJSON(w, http.StatusOK, rawjson.Encode(version))
}

func (s *server) info(w http.ResponseWriter, r *http.Request) error {
	nodes := s.cluster.Nodes()
	hostname, _ := os.Hostname() // a manager without one is still a manager
	info := system.Info{
		Name:               hostname,
		ServerVersion:      s.serverVersion(),
		OperatingSystem:    "Shoal",
		OSType:             "linux",
		Architecture:       kernelArchitecture(),
		SystemTime:         time.Now().Format(time.RFC3339Nano),
		Images:             s.cluster.Images().Count(),
		IndexServerAddress: "https://index.docker.io/v1/",
		Swarm:              swarm.Info{LocalNodeState: swarm.LocalNodeStateInactive},
		Labels:             []string{},
		// Clients warn when these are missing. An engine that lacks one says so
		// in the warnings of a create.
		MemoryLimit: true, SwapLimit: true, CPUCfsPeriod: true, CPUCfsQuota: true,
		CPUShares: true, CPUSet: true, PidsLimit: true, IPv4Forwarding: true,
	}
	addUp(&info, nodes)
	if s.buildsIntoContainerd(r) {
		info.DriverStatus = [][2]string{engine.ContainerdDriver}
	}

	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, 32<<10)
	_, _ = out.WriteString(strings.TrimSuffix(rawjson.Encode(info), "}") + `,"SystemStatus":[`)
	writeSystemStatus(&rowWriter{out: out}, s.cluster.Scheduler(), s.cluster.Managers(), nodes)
	_, _ = out.WriteString("]}\n")
	_ = out.Flush() // a client that has gone cannot be told
	return nil
}

// buildsIntoContainerd reports whether a client's next build or load is sure to reach the
// containerd image store. buildx asks that before it loads several platforms.
func (s *server) buildsIntoContainerd(r *http.Request) bool {
	builders := s.cluster.Engines()
	if own := s.cluster.Builders().Current(client(r)); own != nil {
		builders = []*engine.Engine{own}
	}
	builders = slices.DeleteFunc(builders, func(e *engine.Engine) bool { return !e.TakesWork() })
	return len(builders) > 0 && !slices.ContainsFunc(builders, func(e *engine.Engine) bool { return !e.Status().ContainerdStore })
}

func addUp(info *system.Info, nodes []cluster.Node) {
	for _, n := range nodes {
		info.Containers += n.Containers.Total()
		info.ContainersRunning += n.Containers.Running
		info.ContainersPaused += n.Containers.Paused
		info.ContainersStopped += n.Containers.Stopped
		info.NCPU += int(n.Capacity.NanoCPUs / 1e9)
		info.MemTotal += n.Capacity.Memory
	}
}

// kernelArchitecture spells the manager's architecture as uname does.
func kernelArchitecture() string {
	switch runtime.GOARCH {
	case "amd64":
		return "x86_64"
	case "arm64":
		return "aarch64"
	}
	return runtime.GOARCH
}
