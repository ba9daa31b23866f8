package view

import (
	"cmp"
	"errors"
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/docker/go-connections/nat"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Container is a container as it was last read. It never changes: a later read
// replaces it.
type Container struct {
	Engine *Engine `json:"-"`
	// ID is the one that its engine knows. Alias, if set, is the one that clients know it by.
	ID    string
	Alias string `json:",omitzero"`
	// Passport is nil unless a manager has signed one for it.
	Passport *passport.Passport `json:",omitzero"`
	Name     string
	// LinkNames are the further names, such as "web/db", that --link gives it.
	LinkNames []string `json:",omitzero"`
	// Shares has the engine's IDs of the containers whose namespaces it joins.
	Shares    []string `json:",omitzero"`
	ImageID   string
	LogDriver string
	// Image is the reference that it was made from.
	Image  string
	Labels map[string]string
	// Volumes and Networks are the names of those that it uses. Binds are the paths that it binds on its host.
	Volumes, Networks, Binds []string `json:",omitzero"`
	Created                  time.Time
	State                    engine.ContainerState
	Limits                   engine.Limits `json:",omitzero"`
	GPUs                     engine.GPUs   `json:",omitzero"`
	// HostPorts are the node's ports that it has, or will take when it starts.
	HostPorts nat.PortMap `json:",omitzero"`
	// Copied is when its engine made it, if it is a copy. Created is then its original's.
	Copied time.Time `json:",omitzero"`
	// RunStamp tells its runs apart. It is when the latest began, in nanoseconds on the engine's clock.
	RunStamp int64 `json:",omitzero"`
	// Summary is its list entry for clients, less the fields that AppendSummary adds.
	Summary string

	// A Snapshot keeps only the exported fields.
	checksum    uint64 // of the engine's list entry; 0 if inspect failed
	readAt      tick
	inspectedAt time.Time
	addresses   *present.Addresses
	ofJob       bool // whether it has one of label.Jobs
	varies      bool // whether Summary depends on the API version
}

// newContainer joins a list entry with its details. If there are none, as when the inspect hung, the container keeps
// its last known details, and the next listing inspects it again.
func (m *Mirror) newContainer(listed gjson.Result, inspected *engine.ContainerDetails, readAt tick) *Container {
	status, summary := m.status.Load(), listed
	c := &Container{
		Engine:  m.node,
		ID:      strings.Clone(summary.Get("Id").Str),
		ImageID: intern(summary.Get("ImageID").Str),
		Labels:  engine.StringMap(summary.Get("Labels")),
	}
	for _, name := range summary.Get("Names").ForEach {
		if name := strings.Clone(strings.TrimPrefix(name.Str, "/")); strings.Contains(name, "/") {
			c.LinkNames = append(c.LinkNames, name)
		} else {
			c.Name = name
		}
	}
	m.identify(c)
	summary.Raw = c.restoreSockets(summary.Raw)
	c.readUses(summary)
	if past := c.Past(); past != nil {
		summary = present.PastSummary(summary, past)
	}
	defer c.restorePast(status)
	c.Labels[label.Node] = status.Name
	if c.Labels[label.ComposeProject] != "" && c.Superseded() {
		// Otherwise Compose would count it as a replica, and might keep it in place of its replacement.
		c.Labels[label.ComposeOneOff] = "True"
	}
	c.Summary = m.IDs.Replace(present.Summary(summary, c.Labels, status.IP))
	c.prepareSummary(summary.Get("Ports"), status.IP)

	if inspected == nil {
		c.Created = plausible(time.Unix(summary.Get("Created").Int(), 0))
		if was := m.Container(c.ID); was != nil {
			c.Created, c.State, c.Limits, c.HostPorts = was.Made(), was.State, was.Limits, was.HostPorts
			c.Image, c.GPUs, c.RunStamp, c.Shares = was.Image, was.GPUs, was.RunStamp, was.Shares
		}
		c.State.Status = intern(summary.Get("State").Str)
		return c
	}
	c.checksum, c.readAt, c.inspectedAt = m.checksum(listed), readAt, time.Now()
	c.Created = status.ourTime(inspected.Created)
	c.Image = intern(cmp.Or(c.Labels[label.Image], inspected.Config.Image))
	host := &inspected.HostConfig
	c.Limits, c.LogDriver, c.Shares = host.Limits, intern(host.LogConfig.Type), inspected.Shares()
	c.GPUs = engine.GPUsUsed(host.DeviceRequests, host.Devices, host.Runtime, inspected.Config.Env)
	c.State = engine.ContainerState{
		Restarts:   inspected.RestartsWithEngine(),
		BadStart:   inspected.CannotStart(),
		Status:     intern(inspected.State.Status),
		Health:     intern(inspected.State.Health.Status),
		ExitCode:   inspected.State.ExitCode,
		StartedAt:  status.ourTime(inspected.State.StartedAt),
		FinishedAt: status.ourTime(inspected.State.FinishedAt),
	}
	c.State.FailingStreak = inspected.State.Health.FailingStreak
	if started := plausible(inspected.State.StartedAt); !started.IsZero() {
		c.RunStamp = started.UnixNano()
	}
	bindings := host.PortBindings
	if live := inspected.NetworkSettings.Ports; c.State.Running() && len(live) > 0 {
		bindings = live
	}
	c.HostPorts = engine.HostPorts(host.NetworkMode, bindings, inspected.Config.ExposedPorts)
	return c
}

func (c *Container) readUses(summary gjson.Result) {
	for _, mount := range summary.Get("Mounts").Array() {
		switch mount.Get("Type").Str {
		case "volume":
			c.Volumes = append(c.Volumes, strings.Clone(mount.Get("Name").Str))
		case "bind":
			if source := mount.Get("Source").Str; !c.HasSocketFor(source) {
				c.Binds = append(c.Binds, intern(source))
			}
		}
	}
	for name := range summary.Get("NetworkSettings.Networks").ForEach {
		if name.Str != "" && !engine.IsPredefinedNetwork(name.Str) {
			c.Networks = append(c.Networks, intern(name.Str))
		}
	}
}

// prepareSummary does once what would otherwise be done for each client that lists the container.
func (c *Container) prepareSummary(enginesPorts gjson.Result, node netip.Addr) {
	c.addresses = present.FindAddresses(c.Summary, enginesPorts, node)
	c.ofJob = slices.ContainsFunc(label.Jobs, func(key string) bool { return c.Labels[key] != "" })
	c.varies = shape.SummaryVaries(c.Summary)
}

// SummaryVaries reports whether the container's list entry has fields that some API versions lack.
func (c *Container) SummaryVaries() bool { return c.varies }

// Inspected reports whether Image, Limits, GPUs and HostPorts are from this reading.
// If not, they are the last known ones, or zero.
func (c *Container) Inspected() bool { return c.checksum != 0 }

// Listed returns a field of the container's list entry by its path.
func (c *Container) Listed(path string) gjson.Result { return gjson.Get(c.Summary, path) }

// Presentation holds what it takes to show containers to one client, beyond what the mirror has.
type Presentation struct {
	Now time.Time
	// ImageID returns the ID by which clients know a container's image.
	ImageID func(*Container) string
	// NodeNames puts /node/name before a container's plain names.
	NodeNames bool
	Standpoint
}

// AppendSummary appends the container's list entry, as clients see it.
func (c *Container) AppendSummary(dst []byte, how Presentation) []byte {
	status := "Host Down"
	if c.Engine.Healthy() {
		status = c.State.Describe(how.Now)
	}
	summary := c.Summary
	if len(c.Shares) > 0 { // The other container may have been read after this one.
		summary = c.Engine.Mirror.IDs.Replace(summary)
	}
	imageID := how.ImageID(c)
	if imageID != c.ImageID && len(imageID) == len(c.ImageID) { // Once a tag has moved, an engine lists its own ID.
		summary = strings.Replace(summary, `"Image":"`+c.ImageID, `"Image":"`+imageID, 1)
	}
	dst = append(append(append(dst, `{"Id":"`...), c.PublicID()...), `",`...)
	dst = c.addresses.Append(dst, summary, how.Sight(c.Engine, c))
	dst = append(dst, `,"Names":[`...)
	if node := c.Engine.Name(); how.NodeNames && node != "" {
		dst = append(gjson.AppendJSONString(dst, "/"+node+"/"+c.Name), ',')
	}
	dst = gjson.AppendJSONString(dst, "/"+c.Name)
	for _, name := range c.LinkNames {
		dst = gjson.AppendJSONString(append(dst, ','), "/"+name)
	}
	dst = gjson.AppendJSONString(append(dst, `],"ImageID":`...), imageID)
	dst = gjson.AppendJSONString(append(dst, `,"State":`...), c.State.Status)
	dst = gjson.AppendJSONString(append(dst, `,"Status":`...), status)
	return append(dst, '}')
}

// PresentInspect turns the engine's answer to an inspect of the container into the cluster's answer.
func (c *Container) PresentInspect(answer gjson.Result, how Presentation) (string, error) {
	e, s := c.Engine, c.Engine.Status()
	if !answer.IsObject() {
		return "", e.NoAnswer(errors.New("not a JSON object"))
	}
	node := present.Node{
		ID: e.ID, IP: s.IP.String(), Addr: s.Addr, Name: s.Name, Cpus: s.CPUs, Memory: s.Memory, Labels: s.Labels,
		GPUs: c.GPUs.IDs,
	}
	return present.Inspect(c.AsAsked(answer), how.ImageID(c), node, how.Sight(e, c)), nil
}

// AsAsked returns the engine's answer to an inspect of the container as if nothing had ever moved. The changes that
// label.Asked lists are still there, so it says what the container really has.
// Without a passport, that label is not believed and is left out.
func (c *Container) AsAsked(answer gjson.Result) gjson.Result {
	if c.Passport == nil {
		answer = present.WithoutLabels(answer, label.Asked)
	}
	if past := c.Past(); past != nil {
		answer = present.PastInspect(answer, past)
	}
	answer.Raw = c.restoreSockets(c.Engine.Mirror.IDs.Replace(answer.Raw))
	return answer
}

var (
	checksumSeed = maphash.MakeSeed()
	passportPath = "Labels." + gjson.Escape(label.Passport)
)

// checksum changes when a list entry changes, or what it is read with: the node's name or IP, or the key for passports.
// It ignores the age in the Status field, and the order within arrays, which engines shuffle.
func (m *Mirror) checksum(summary gjson.Result) uint64 {
	status := m.status.Load()
	sum := maphash.String(checksumSeed, status.Name) + maphash.Comparable(checksumSeed, status.IP)
	if summary.Get(passportPath).Exists() {
		sum += maphash.Comparable(checksumSeed, m.pool.passportKey())
	}
	for key, value := range summary.ForEach {
		switch {
		case key.Str == "Status":
			_, remark, _ := strings.Cut(value.Str, "(")
			remark, _, _ = strings.Cut(remark, ")")
			sum += maphash.String(checksumSeed, remark)
		case value.IsArray():
			for _, element := range value.ForEach {
				sum += maphash.String(checksumSeed, element.Raw)
			}
		default:
			sum += maphash.String(checksumSeed, value.Raw)
		}
	}
	return sum
}

// intern returns a shared copy of s, which does not keep alive the large answer that s is part of.
func intern(s string) string { return unique.Make(s).Value() }
