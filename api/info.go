package api

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/platforms"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/status"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/scheduler"
)

// infoHandlers serve `docker version` and `docker info`.
type infoHandlers struct {
	cluster *cluster.Cluster
	version string // Shoal's own
}

func (h infoHandlers) describeVersion(w http.ResponseWriter, r *request) error {
	traits := h.cluster.Traits()
	version := types.Version{
		Version:       h.cluster.DockerVersion(),
		APIVersion:    r.served.Max,
		MinAPIVersion: r.served.Min,
		GoVersion:     runtime.Version(),
		Os:            cmp.Or(traits.Get("OSType").Str, "linux"),
		Arch:          runtime.GOARCH,
		KernelVersion: traits.Get("KernelVersion").Str,
	}
	if machine := traits.Get("Architecture").Str; machine != "" {
		version.Arch = platforms.Normalize(platforms.Platform{OS: version.Os, Architecture: machine}).Architecture
	}
	version.Platform.Name = agent.ManagerComponent
	version.Components = []types.ComponentVersion{
		{Name: "Engine", Version: version.Version, Details: map[string]string{
			"ApiVersion": version.APIVersion, "MinAPIVersion": version.MinAPIVersion, "GoVersion": version.GoVersion,
			"Os": version.Os, "Arch": version.Arch, "KernelVersion": version.KernelVersion, "Experimental": "false",
		}},
		{Name: agent.ManagerComponent, Version: h.version},
	}
	return writeValue(w, http.StatusOK, version, nil)
}

func (h infoHandlers) describe(w http.ResponseWriter, r *request) error {
	nodes := h.cluster.Status.Nodes()
	hostname, _ := os.Hostname() // The name stays empty if the host has none.
	own := system.Info{
		Name:          hostname,
		ServerVersion: h.cluster.DockerVersion(),
		SystemTime:    time.Now().Format(time.RFC3339Nano),
		Images:        h.cluster.Images.Catalog.Count(),
		Swarm:         swarm.Info{LocalNodeState: swarm.LocalNodeStateInactive},

		// The rest stands where the nodes disagree, or there is none. Clients warn of a capability that is false.
		OperatingSystem:    "Shoal",
		OSType:             "linux",
		Architecture:       cmp.Or(unameArchitectures[runtime.GOARCH], runtime.GOARCH),
		IndexServerAddress: "https://index.docker.io/v1/",
		Labels:             []string{},

		MemoryLimit: true, SwapLimit: true, CPUCfsPeriod: true, CPUCfsQuota: true,
		CPUShares: true, CPUSet: true, PidsLimit: true, IPv4Forwarding: true,
	}
	addUp(&own, nodes)
	info, traits := rawjson.From(gjson.Parse(rawjson.Encode(own))), h.cluster.Traits()
	if r.caller.Role == access.Reader { // An engine masks a proxy's password only if the address is a whole URL.
		traits.Delete("HttpProxy", "HttpsProxy")
	}
	for key, value := range gjson.Parse(traits.String()).ForEach {
		info.Set(key.Str, value.Raw)
	}
	if row := rawjson.Encode(engine.ContainerdDriver); !strings.Contains(info.Get("DriverStatus").Raw, row) &&
		h.buildsIntoContainerd(r) {
		info.Set("DriverStatus", rawjson.Array([]string{row}))
	}
	document := shape.Info.Convert(info.String(), engine.KnownAPI.Max, r.version)

	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, 32<<10)
	_, _ = out.WriteString(strings.TrimSuffix(document, "}") + `,"SystemStatus":[`)
	writeSystemStatus(&rowWriter{out: out}, h.cluster.Placer.Scheduler(), h.cluster.Leadership.Managers(), nodes)
	_, _ = out.WriteString("]}\n")
	_ = out.Flush() // A client that has gone cannot be told.
	return nil
}

// buildsIntoContainerd reports whether a client's next build or load is sure to reach the
// containerd image store. buildx asks that before it loads several platforms.
func (h infoHandlers) buildsIntoContainerd(r *request) bool {
	builders := h.cluster.Engines.Healthy()
	if own := h.cluster.Builders.Current(r.caller.Name); own != nil {
		builders = []*view.Engine{own}
	} else if caller := r.caller.Container; caller != nil {
		builders = slices.DeleteFunc(builders, func(e *view.Engine) bool { return e.ID != caller.Node })
	}
	builders = slices.DeleteFunc(builders, func(e *view.Engine) bool { return !e.TakesWork() })
	lacksContainerd := func(e *view.Engine) bool { return !e.Status().ContainerdStore }
	return len(builders) > 0 && !slices.ContainsFunc(builders, lacksContainerd)
}

func addUp(info *system.Info, nodes []status.Node) {
	for _, n := range nodes {
		info.Containers += n.Containers.Total()
		info.ContainersRunning += n.Containers.Running
		info.ContainersPaused += n.Containers.Paused
		info.ContainersStopped += n.Containers.Stopped
		info.NCPU += int(n.Capacity.NanoCPUs / 1e9)
		info.MemTotal += n.Capacity.Memory
	}
}

// unameArchitectures has the architectures that uname spells differently from Go.
var unameArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// A rowWriter encodes rows as the members of a JSON array. There are nine for each node,
// so they are streamed and never held.
type rowWriter struct {
	out  *bufio.Writer
	rows int
}

func (w *rowWriter) add(key, value string) {
	row := w.out.AvailableBuffer()
	if w.rows++; w.rows > 1 {
		row = append(row, ',')
	}
	row = gjson.AppendJSONString(append(row, '['), key)
	row = gjson.AppendJSONString(append(row, ','), value)
	_, _ = w.out.Write(append(row, ']')) // A client that has gone cannot be told.
}

// writeSystemStatus writes the rows that `docker info` prints for a cluster. Scripts
// parse them, so they keep Classic Swarm's keys and order.
func writeSystemStatus(w *rowWriter, s *scheduler.Scheduler, managers []leadership.Manager, nodes []status.Node) {
	writeManagerRows(w, managers)
	w.add("Strategy", s.Strategy())
	w.add("Filters", strings.Join(s.Filters(), ", "))
	w.add("Nodes", strconv.Itoa(len(nodes)))
	order := make(map[string]string, len(nodes))
	for _, n := range nodes {
		order[n.ID] = human.NaturalKey(n.Name)
	}
	slices.SortFunc(nodes, func(a, b status.Node) int {
		return cmp.Or(cmp.Compare(order[a.ID], order[b.ID]), cmp.Compare(a.ID, b.ID))
	})
	for _, n := range nodes {
		writeNodeRows(w, n)
	}
}

// writeManagerRows writes the rows about the managers. A manager that is alone shows only its role.
func writeManagerRows(w *rowWriter, managers []leadership.Manager) {
	role, primary := "joining", "(none: the managers have no quorum)"
	for _, m := range managers {
		if m.Self {
			role = m.Role()
		}
		if m.Primary {
			primary = m.Addr
		}
	}
	w.add("Role", role)
	if len(managers) != 1 || role != "primary" {
		w.add("Primary", primary)
		w.add("Managers", strconv.Itoa(len(managers)))
	}
}

func writeNodeRows(w *rowWriter, n status.Node) {
	w.add(" "+cmp.Or(n.Name, "(unknown)"), n.Addr)
	add := func(key, value string) { w.add("  └ "+key, human.Printable(value)) }

	containers := strconv.Itoa(n.Containers.Total())
	if count := n.Containers; n.State == view.Healthy {
		containers += fmt.Sprintf(" (%d Running, %d Paused, %d Stopped)", count.Running, count.Paused, count.Stopped)
	}
	labels := make([]string, 0, len(n.Labels))
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		labels = append(labels, key+"="+n.Labels[key])
	}
	add("ID", n.ID)
	add("Status", n.Condition())
	if n.Cordoned {
		add("Availability", string(n.Availability))
	}
	if n.Overlay != "" {
		add("Overlay", n.Overlay)
	}
	add("Containers", containers)
	add("Reserved CPUs", human.CPUs(n.Reserved.NanoCPUs)+" / "+human.CPUs(n.Capacity.NanoCPUs))
	add("Reserved Memory", human.Bytes(n.Reserved.Memory)+" / "+human.Bytes(n.Capacity.Memory))
	if n.GPUs > 0 {
		add("Reserved GPUs", fmt.Sprintf("%d / %d", n.ReservedGPUs, n.GPUs))
	}
	add("Labels", strings.Join(labels, ", "))
	if err := n.Problem(); err != nil {
		add("Error", err.Error())
	}
	add("UpdatedAt", n.UpdatedAt.UTC().Format(time.RFC3339))
	add("ServerVersion", n.Version)
}
