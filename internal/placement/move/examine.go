package move

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// concurrentCalls is how many containers or volumes of one bundle are asked about at once.
const concurrentCalls = 4

// judgeVolume notes what the view says against moving a volume.
func (m *Mover) judgeVolume(b *Bundle, v *view.Resource) {
	summary, node, thing := gjson.Parse(v.Summary), v.Engine.Name(), locality.Subject(engine.Volume, v.Name)
	switch options := engine.StringMap(summary.Get("Options")); {
	case v.Driver != "local":
		b.block("volume %s is on node %s, and has the driver %s, which keeps its data in its own way: "+
			"only local volumes move, so use that driver's tools", v.Name, node, v.Driver)
	case options["device"] != "":
		b.block("volume %s is on node %s, and only mounts a device or a folder, whose data is not the engine's to move: "+
			"make one with the same options, with `docker volume create NODE/NAME`", v.Name, node)
	case len(options) > 0:
		b.hesitate(thing, "has driver options")
	case m.Volumes.Home(v.Name).Fixed:
		b.hesitate(thing, "was made for its node")
	}
	folder := path.Dir(summary.Get("Mountpoint").Str)
	isInFolder := func(bound string) bool { return hostpath.Within(bound, folder) }
	for _, c := range v.Engine.Mirror.Containers() {
		if c.State.Running() && slices.ContainsFunc(c.Binds, isInFolder) {
			b.hesitate(thing, "has a folder that container "+c.Name+" binds")
		}
	}
}

// Examine asks the engine about a bundle's containers, to learn how to copy them and whether they may move.
func (m *Mover) Examine(ctx context.Context, b *Bundle) {
	if b.Obstacle == nil && !m.Carries(b.From) {
		b.block("%s cannot leave node %s, whose agent is of an earlier release or on another host than its engine: "+
			"upgrade Shoal there, beside the engine", b, b.From.Name())
	}
	if b.Obstacle != nil {
		return
	}
	answers, err := fanout.Map(b.Containers, concurrentCalls, func(c *Container) (gjson.Result, error) {
		return b.From.FetchObject(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"})
	})
	if err != nil {
		b.Obstacle = fault.Unavailable("%s cannot be read on node %s: %v", b, b.From.Name(), err)
		return
	}
	for i, c := range b.Containers {
		m.examine(b, c, c.AsAsked(answers[i]))
	}
}

func (m *Mover) examine(b *Bundle, c *Container, inspected gjson.Result) {
	var details struct {
		Created time.Time
		State   struct {
			Status container.ContainerState
			passport.Exit
		}
		RestartCount    int
		NetworkSettings struct{ Networks map[string]passport.Endpoint }
	}
	cpus := m.Rules.CPUsInShares(c.Limits, c.Labels, b.From.Status().CPUs)
	c.Copy = spec.CopyOf(inspected, cpus, b.From.Name())
	c.Copy.KeepLinks(inspected, b.hasLinkTarget)
	asked, err := spec.Parse(c.Copy.Request, m.Rules)
	if err = cmp.Or(err, json.Unmarshal([]byte(inspected.Raw), &details)); err != nil {
		b.block("container %s cannot be made again: %v", c.Name, err)
		return
	}
	c.Past = passport.Past{
		ID: c.PublicID(), Created: details.Created, From: b.From.ID, Original: c.ID,
		Host: c.Copy.Host, Modes: c.Copy.Modes, Anonymous: c.Copy.Anonymous, AutoRemove: asked.Host.AutoRemove,
	}
	switch details.State.Status {
	case container.StateCreated:
	case container.StateExited:
		c.Past.Exit, c.Past.Restarts = &details.State.Exit, details.RestartCount
		c.Past.Endpoints = details.NetworkSettings.Networks
		if why := tieToHost(asked, c.Container); why != "" {
			b.hesitate(c.thing(), "has run with "+why)
		}
	default:
		b.block("container %s is %s on node %s", c.Name, details.State.Status, b.From.Name())
	}
	if s := details.State; s.Status == container.StateCreated && s.ExitCode != 0 {
		c.Past.FailedStart = &passport.FailedStart{ExitCode: s.ExitCode, Error: s.Error, Bad: c.State.BadStart}
	}
	if policy := asked.Host.RestartPolicy; !policy.IsNone() && c.HasStarted() {
		c.restartPolicy = rawjson.Encode(policy)
	}
	switch {
	case c.Passport == nil:
		b.hesitate(c.thing(), "was made directly on its engine, or by an earlier release")
	case c.Passport.Powers != asked.Powers():
		b.hesitate(c.thing(), "has other access to its host than its create asked for")
	}
	if stranger := strangerIn(asked, c.Container); stranger != "" {
		b.block("container %s asks for %s, which it does not have on node %s", c.Name, stranger, b.From.Name())
	}
}

// strangerIn names something that a copy's request asks for, but that would not come from the original's node. It is
// "" unless that thing has gone, or the node is after what other nodes have.
func strangerIn(asked *spec.Container, c *view.Container) (stranger string) {
	asked.ResolveVolumes(func(v volume.CreateOptions) string {
		if !slices.Contains(c.Volumes, v.Name) {
			stranger = locality.Subject(engine.Volume, v.Name)
		}
		return v.Name
	})
	asked.ResolveContainers(func(ref string) string {
		isMeant := func(other *view.Container) bool { return other.IsCalled(strings.TrimPrefix(ref, "/")) }
		if !slices.ContainsFunc(c.Engine.Mirror.Containers(), isMeant) {
			stranger = locality.Subject(store.ContainerKind, ref)
		}
		return ref
	})
	return stranger
}

func (b *Bundle) hasLinkTarget(name string) bool {
	return slices.ContainsFunc(b.Containers, func(c *Container) bool { return slices.Contains(c.LinkNames, name) })
}

// tieToHost names something by which a container that has run may have left traces on its host, or returns "".
func tieToHost(asked *spec.Container, c *view.Container) string {
	paths := asked.HostPaths()
	switch at := slices.IndexFunc(paths, func(bound string) bool { return !asked.OnlyReads(bound) }); {
	case at >= 0:
		return "a writable bind of " + paths[at]
	case asked.Host.Privileged || len(asked.Host.Devices)+len(asked.Host.DeviceRequests) > 0 || node.GPUs(c.GPUs).Any():
		return "a device of its host"
	}
	return asked.HostNamespace()
}

// Weigh asks the agent how many bytes an examined bundle has. Unless a user has asked, it stops at the limit.
func (m *Mover) Weigh(ctx context.Context, b *Bundle, asked bool) {
	limit := max(m.Limit, 1) // An agent takes zero for no limit.
	if asked {
		limit = 0
	}
	ctx, cancel := b.From.WhileHealthy(ctx)
	defer cancel()
	err := cmp.Or(
		fanout.Each(b.Volumes, concurrentCalls, func(v *Volume) (err error) {
			v.weight, err = m.Agents.Weigh(ctx, agentOf(b.From), agent.Cargo{Volume: v.Name}, limit)
			return err
		}),
		fanout.Each(b.Containers, concurrentCalls, func(c *Container) (err error) {
			c.weight, err = m.Agents.Weigh(ctx, agentOf(b.From), agent.Cargo{Container: c.ID}, limit)
			if c.losesLogs = errors.Is(err, agent.ErrLogsUnreadable); c.losesLogs {
				return nil
			}
			return err
		}),
	)
	if err != nil {
		b.Obstacle = cmp.Or(b.Obstacle, fault.Unavailable("%s cannot leave node %s: %v", b, b.From.Name(), err))
	}
	if at := slices.IndexFunc(b.Containers, func(c *Container) bool { return c.losesLogs }); at >= 0 {
		b.hesitate(b.Containers[at].thing(), "has logs that cannot be read and would be lost")
	}
	if b.Bytes() > m.Limit {
		b.reluctance = cmp.Or(b.reluctance, b.TooLarge(m.Limit))
	}
}

// A Condition is something that a bundle asks of its next node.
type Condition struct {
	// Unmet is as in [node.Requirement].
	Unmet string
	Met   func(*view.Engine) bool
}

// Conditions returns what a bundle's volumes and networks ask of its next node.
func (m *Mover) Conditions(b *Bundle) []Condition {
	conditions := []Condition{{"had no agent that can take " + b.String(), m.Carries}}
	for _, v := range b.Volumes {
		conditions = append(conditions, Condition{
			"had a volume " + v.Name + " already",
			func(e *view.Engine) bool { return homes.On(m.Volumes.Copies(v.Name), e) == nil },
		}, Condition{
			"would show other owners in volume " + v.Name + ", as its userns-remap or rootless mode differs",
			func(e *view.Engine) bool { return e.Status().Owners() == b.From.Status().Owners() },
		})
	}
	for _, name := range b.Networks {
		if need, _, err := m.Networks.Need(name); err == nil && need.Suits != nil {
			conditions = append(conditions, Condition{"could not have " + need.Subject, need.Suits})
		}
	}
	return conditions
}
