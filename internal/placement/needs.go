package placement

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/pkg/namesgenerator"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// needs is all that a container needs of its node. It is the result of step 2.
type needs struct {
	// Order has what the scheduler's filters and strategies look at.
	ledger.Order
	// image is nil for a build, which needs none.
	image *images.Choice
	// locality has the things that hold the container to some nodes. Where two preferences disagree, the
	// earlier one wins. They are provided in this order too.
	locality []locality.Need
	// checks are run on the chosen node before anything is brought there.
	checks []locality.Need
}

// finder finds what requests need.
type finder struct {
	groupBy    []string
	engines    *roster.Roster
	containers *lookup.Containers
	ledger     *ledger.Ledger
	store      *store.Store
	volumes    *volumes.Service
	networks   *networks.Service
	binds      *binds.Finder
	gateway    *gateway.Gateway
}

// find returns what a request needs. It rewrites the names in it that only a cluster understands.
// It asks the agents about host paths, and otherwise does no I/O.
func (f *finder) find(ctx context.Context, req *request, s *scheduler.Scheduler, past *history) (*needs, error) {
	n := &needs{image: req.image, Order: ledger.Order{Scheduler: s, Ticket: past.ticket, KeptName: past.keptName}}
	var err error
	if n.Request, err = f.schedulerRequest(req); err != nil {
		return nil, err
	}
	if n.Name == "" {
		n.SuggestedName = namesgenerator.GetRandomName(0)
	}
	n.Requirements = slices.Clip(past.requirements)
	f.requireCapabilities(&n.Request, engine.CapabilitiesFor(&req.spec.Host))
	f.requireGPUs(req, n)
	if r := req.replaces; r != nil {
		n.Requirements = slices.Concat(n.Requirements, r.requirements)
		n.Original.Ref, n.Original.SwarmID = ledger.Ref{NodeID: r.task.NodeID, ID: r.task.ContainerID}, r.task.SwarmID
	}

	// A new kind of thing that holds a container to a node is added here.
	networkNeeds, err := f.networkNeeds(req)
	if err != nil {
		return nil, err
	}
	volumeNeeds, volumePaths := f.volumeNeeds(req)
	pathNeeds, checks, err := f.pathNeeds(ctx, req, &n.Request, volumePaths, past)
	if err != nil {
		return nil, fault.Also(err, errPaths)
	}
	// Networks come before volumes: moving a network can fail and be tried elsewhere, but a volume stays.
	n.locality = slices.Concat(pathNeeds, networkNeeds, f.portNeeds(req), volumeNeeds, f.groupNeeds(req))
	n.checks = checks
	return n, nil
}

// schedulerRequest returns what the request itself says of its node: expressions, resources and ports.
func (f *finder) schedulerRequest(req *request) (node.Request, error) {
	container := req.spec
	r, err := parseExpressions(container.Directives)
	if err != nil {
		return r, err
	}
	r.Name, r.Platform, r.Resources = req.Name, node.Platform(req.platform), node.Resources(container.Reservation())
	r.Strategy, r.Spread = container.Placement.Strategy, container.Placement.Spread
	if _, err := strategy.ByName(r.Strategy); err != nil && r.Strategy != "" {
		return r, fault.Invalid("label %s: %v", label.Strategy, err)
	}

	// An image is known by its fingerprints. Its IDs differ between engines, and a node that has an older
	// image of the same name would still need a copy.
	r.Image.Name = container.Image
	candidates := req.image.Candidates()
	for _, candidate := range candidates {
		r.Image.Refs, r.Image.Size = append(r.Image.Refs, candidate.Fingerprint), max(r.Image.Size, candidate.Size)
	}

	// The engine will add the image's labels and ports to the request's.
	r.Labels = map[string]string{}
	exposed := nat.PortSet{}
	if len(candidates) > 0 {
		container.Disown(candidates[0].Labels)
		maps.Copy(r.Labels, candidates[0].Labels)
		maps.Copy(exposed, candidates[0].ExposedPorts)
	}
	maps.Copy(r.Labels, container.Labels)
	maps.Copy(exposed, container.ExposedPorts)
	r.Group = groupOf(r.Labels, container.Image)
	r.Ports = portsOf(engine.HostPorts(container.Host.NetworkMode, container.Host.PortBindings, exposed))

	feature := container.NewestFeature()
	r.APIVersion, r.APIFeature = feature.Since, feature.Name
	r.Dependencies, err = f.dependencies(container)
	return r, err
}

// parseExpressions returns a request that has the directives' expressions, and nothing else.
func parseExpressions(directives spec.Directives) (r node.Request, err error) {
	if err := directives.CheckSize(); err != nil {
		return r, err
	}
	parse := func(kind string, texts []string) (parsed []node.Expression) {
		for _, text := range texts {
			expression, parseErr := node.ParseExpression(text)
			if parsed = append(parsed, expression); parseErr != nil && err == nil {
				err = fault.Invalid("%s: %v", kind, parseErr)
			}
		}
		return parsed
	}
	r.Constraints = parse("constraint", directives.Constraints)
	r.Affinities = parse("affinity", directives.Affinities)
	r.Whitelists = parse("whitelist", directives.Whitelists)
	return r, err
}

// dependencies finds the containers that must be on the same node, such as those of --link and --volumes-from.
// One that does not exist is left for the engine to complain of.
func (f *finder) dependencies(container *spec.Container) (dependencies []node.Dependency, err error) {
	container.ResolveContainers(func(ref string) string {
		other, findErr := f.containers.Find(ref)
		if findErr != nil {
			if !errdefs.IsNotFound(findErr) {
				err = findErr
			}
			return ref
		}
		if ref == other.Labels[label.SwarmID] { // A task's record has the Swarm ID, which means nothing to a user.
			ref = other.Name
		}
		dependencies = append(dependencies, node.Dependency{Name: ref, ID: other.ID})
		if strings.HasPrefix(other.ID, ref) || strings.TrimPrefix(ref, "/") == other.Name {
			return ref
		}
		return other.Name
	})
	return dependencies, err
}

// onEngine turns a test of an engine into a test of the scheduler's node.
func onEngine(engines *roster.Roster, test func(*engine.Engine) bool) func(*node.Node) bool {
	return func(n *node.Node) bool {
		e := engines.ByID(n.ID)
		return e != nil && test(e)
	}
}

// requireCapabilities keeps a request to the engines that have, or may have, each capability, and prefers
// those that are known to have it. If no engine may have one, the chosen engine is left to complain.
func (f *finder) requireCapabilities(r *node.Request, capabilities []engine.Capability) {
	for _, c := range capabilities {
		lacks := func(e *engine.Engine) bool { return !c.Has(&e.Status().Info) }
		suits := func(e *engine.Engine) bool {
			status := e.Status() // It has no CPUs until the engine has described itself.
			return status.CPUs > 0 && (c.Has(&status.Info) || c.MayHave != nil && c.MayHave(&status.Info))
		}
		all := f.engines.All()
		if !slices.ContainsFunc(all, suits) {
			continue
		}
		requirement := node.Requirement{Unmet: "lacked " + c.Name, Key: c.Name, Met: onEngine(f.engines, suits)}
		if r.Requirements = append(r.Requirements, requirement); c.MayHave != nil && slices.ContainsFunc(all, lacks) {
			r.Preferred = narrow(r.Preferred, slices.DeleteFunc(all, lacks))
		}
	}
}

// requireGPUs asks for the GPUs that a container will get. If it names them in its environment and leaves the
// runtime to the engine, that depends on the node.
func (f *finder) requireGPUs(req *request, n *needs) {
	host, env := &req.spec.Host, req.spec.Env
	if candidates := req.image.Candidates(); len(candidates) > 0 {
		env = slices.Concat(candidates[0].Env, env) // Of two values, the later one counts.
	}
	under := func(runtime string) node.GPUs {
		return node.GPUs(engine.GPUsUsed(host.DeviceRequests, host.Devices, runtime, env))
	}
	if n.GPUs = under(host.Runtime); n.GPUs.Any() || host.Runtime != "" || !engine.NamesGPUs(env) {
		return
	}
	n.ImpliedGPUs = func(nodeID string) (gpus node.GPUs) {
		if e := f.engines.ByID(nodeID); e != nil {
			gpus = under(e.Status().Features.DefaultRuntime)
		}
		return gpus
	}
	n.Requirements = append(n.Requirements, node.Requirement{
		Unmet:     "had given away a GPU that the environment names (add --runtime runc to do without)",
		Transient: true,
		Met:       func(on *node.Node) bool { return len(on.TakenGPUs(n.ImpliedGPUs(on.ID))) == 0 },
	})
}

func (f *finder) networkNeeds(req *request) (needs []locality.Need, err error) {
	req.spec.ResolveNetworks(func(ref string) string {
		need, name, findErr := f.networks.Need(ref)
		if findErr == nil {
			needs = slices.Insert(needs, 0, need)
		} else if !errdefs.IsNotFound(findErr) { // An engine minds a missing network only at the start.
			err = findErr
		}
		return name
	})
	return needs, err
}

// volumeNeeds also returns the host paths that volumes stand for.
func (f *finder) volumeNeeds(req *request) (needs []locality.Need, hostPaths []string) {
	needOf := f.volumes.Need
	if req.replaces != nil && req.spec.Labels[label.Volumes] == label.Disposable {
		needOf = f.volumes.Disposable
	}
	req.spec.ResolveVolumes(func(implied volume.CreateOptions) string {
		need, name := needOf(implied)
		needs = append(needs, need)
		if path := f.volumes.HostPath(implied); path != "" {
			hostPaths = append(hostPaths, path)
		}
		return name
	})
	return needs, hostPaths
}

// portNeeds draws a container away from the managers' own engines, which would open its ports on a manager's
// machine, if a gateway there has those ports or they are meant for a remote client's loopback.
func (f *finder) portNeeds(req *request) []locality.Need {
	bindings := req.spec.Host.PortBindings
	forRemoteClient := req.spec.Labels[label.Client] == gateway.RemoteClient && gateway.BindsLoopback(bindings)
	if f.gateway == nil || !forRemoteClient && !f.gateway.Forwards(bindings) {
		return nil
	}
	return []locality.Need{{Subject: "ports", Strength: locality.Preferred, Nodes: func() []*engine.Engine {
		return slices.DeleteFunc(f.engines.All(), func(e *engine.Engine) bool {
			return f.gateway.IsOwn(e) || f.store.IsManager(e.ID)
		})
	}}}
}

// groupNeeds draws a container to the one that Compose is replacing by it, and to the others of its groups.
func (f *finder) groupNeeds(req *request) (needs []locality.Need) {
	prefer := func(subject string, nodes func() []*engine.Engine) {
		needs = append(needs, locality.Need{Subject: subject, Strength: locality.Preferred, Nodes: nodes})
	}
	if old, found := f.ledger.Predecessor(req.spec.Labels); found && req.replaces == nil {
		prefer("container "+old.ID, func() []*engine.Engine { return roster.Of(f.containers.Inventory.WithID(old.ID)) })
	}
	if len(req.spec.Placement.Spread) > 0 { // The user asked for spreading, and did not ask for grouping.
		return needs
	}
	for _, key := range f.groupBy {
		value := req.spec.Labels[key]
		if value == "" {
			continue
		}
		prefer("group "+key+"="+value, func() []*engine.Engine {
			if members := f.containers.Inventory.Labelled(key, value); len(members) > 0 {
				return roster.Of(members)
			}
			// After `compose down`, the first container must go where a later one's data is.
			return f.volumes.Homes.Labelled(key, value)
		})
	}
	return needs
}
