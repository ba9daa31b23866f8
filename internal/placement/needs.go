package placement

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/pkg/namesgenerator"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// errPaths marks a request whose host paths are right on no node.
var errPaths = errors.New("no node has the host paths")

// needs is all that a container needs of its node. It is the result of step 2. The things that
// are a locality.Need are only one part of it.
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
	// things has those of its needs that could move to it.
	things move.Things
}

// finder finds what requests need.
type finder struct {
	groupBy    []string
	engines    *view.Roster
	containers *lookup.Containers
	ledger     *ledger.Ledger
	store      *store.Store
	volumes    *volumes.Service
	networks   *networks.Service
	binds      *binds.Finder
	gateway    *gateway.Gateway
	// socketless has the IDs of the nodes whose agents have said that they make no sockets.
	socketless sync.Map
}

// find returns what a request needs. It rewrites the names in it that only a cluster understands.
// It asks the agents about host paths, and otherwise does no I/O.
func (f *finder) find(ctx context.Context, req *request, s *scheduler.Scheduler, state *retryState) (*needs, error) {
	n := &needs{image: req.image, things: move.Things{Containers: req.related}}
	n.Order = ledger.Order{Request: req.scheduling, Scheduler: s, Ticket: state.ticket, KeptName: state.keptName}
	if n.Name == "" {
		n.SuggestedName = namesgenerator.GetRandomName(0)
	}
	n.Requirements = slices.Clip(state.requirements)
	f.requireCapabilities(&n.Request, engine.CapabilitiesFor(&req.spec.Host))
	f.requireGPUs(req, n)
	if r := req.replaces; r != nil {
		n.Requirements = slices.Concat(n.Requirements, r.requirements)
		n.Original = r.original
	}

	// To add a kind of thing that holds a container to a node, write a method like networkNeeds that returns
	// a locality.Need for each such thing, and add its result to n.locality. CONTRIBUTING.md has the steps.
	networkNeeds, err := f.networkNeeds(req, &n.things)
	if err != nil {
		return nil, err
	}
	volumeNeeds, volumePaths := f.volumeNeeds(req, &n.things)
	if err := cmp.Or(f.requireSockets(req, n), f.confine(req, n)); err != nil {
		return nil, err
	}
	pathNeeds, checks, err := f.pathNeeds(ctx, req, volumePaths, state)
	if err != nil {
		return nil, fault.Also(err, errPaths)
	}
	// Networks come before volumes: moving a network can fail and be tried elsewhere, but a volume stays.
	n.locality = slices.Concat(pathNeeds, networkNeeds, f.portNeeds(req), volumeNeeds, f.groupNeeds(req))
	if n.checks = checks; req.replaces != nil && req.replaces.bundle != nil {
		n.free(req.replaces.bundle)
	}
	return n, nil
}

// onEngine turns a test of an engine into a test of the scheduler's node.
func onEngine(engines *view.Roster, test func(*view.Engine) bool) func(*node.Node) bool {
	return func(n *node.Node) bool {
		e := engines.ByID(n.ID)
		return e != nil && test(e)
	}
}

// requireCapabilities keeps a request to the engines that have, or may have, each capability, and prefers
// those that are known to have it. If no engine may have one, the chosen engine is left to complain.
func (f *finder) requireCapabilities(r *node.Request, capabilities []engine.Capability) {
	for _, c := range capabilities {
		lacks := func(e *view.Engine) bool { return !c.Has(&e.Status().Info) }
		suits := onEngine(f.engines, func(e *view.Engine) bool {
			return !lacks(e) || c.MayHave != nil && c.MayHave(&e.Status().Info)
		})
		// Every create with a memory limit comes here. The ledger answers without copying the list of nodes.
		if f.ledger.Possible(func(n *node.Node) scheduler.Prospect {
			if suits(n) {
				return scheduler.Later
			}
			return scheduler.Never
		}) == "" {
			continue
		}
		r.Requirements = append(r.Requirements, node.Requirement{Unmet: "lacked " + c.Name, Key: c.Name, Met: suits})
		if c.MayHave == nil {
			continue
		}
		if all := f.engines.All(); slices.ContainsFunc(all, lacks) {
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

// networkNeeds holds a container to the nodes of its networks.
func (f *finder) networkNeeds(req *request, things *move.Things) (needs []locality.Need, err error) {
	req.spec.ResolveNetworks(func(ref string) string {
		need, name, findErr := f.networks.Need(ref)
		if findErr == nil {
			if needs = slices.Insert(needs, 0, need); !strings.Contains(ref, "/") { // NODE/NAME asks for that node.
				things.Networks = append(things.Networks, name)
			}
		} else if !errdefs.IsNotFound(findErr) { // An engine minds a missing network only at the start.
			err = findErr
		}
		return name
	})
	return needs, err
}

// volumeNeeds holds a container to the nodes of its volumes. It also returns the host paths that volumes stand for.
func (f *finder) volumeNeeds(req *request, things *move.Things) (needs []locality.Need, hostPaths []string) {
	needOf := f.volumes.Need
	if req.replacesTask() && req.spec.Labels[label.Volumes] == label.Disposable {
		needOf = f.volumes.Disposable
	}
	var written []string
	for other, writable := range f.volumesFrom(req) {
		if writable {
			written = append(written, other.Volumes...)
		}
	}
	req.spec.ResolveVolumes(func(implied volume.CreateOptions) string {
		need, name := needOf(implied)
		if name == implied.Name {
			things.Volumes = append(things.Volumes, name)
		}
		if !req.spec.OnlyReads(implied.Name) {
			written = append(written, name)
		}
		needs = append(needs, need)
		if f.volumes.OpensHost(implied) {
			req.hostAccess = "volume " + name
		}
		if path := f.volumes.HostPath(implied); path != "" {
			hostPaths = append(hostPaths, path)
		}
		return name
	})
	constraints, whitelists := hardOf(req.scheduling.Constraints), hardOf(req.scheduling.Whitelists)
	if req.replaces != nil || len(written) == 0 || len(constraints)+len(whitelists) == 0 {
		return needs, hostPaths
	}
	remember := func(ctx context.Context, _ *view.Engine) (err error) {
		for _, name := range written {
			err = cmp.Or(err, f.volumes.Remember(ctx, name, constraints, whitelists))
		}
		return err
	}
	return append(needs, locality.Need{Subject: "the writer's constraints", Provide: remember}), hostPaths
}

// volumesFrom yields the containers that --volumes-from names, and whether their volumes may be written to.
func (f *finder) volumesFrom(req *request) iter.Seq2[*view.Container, bool] {
	return func(yield func(*view.Container, bool) bool) {
		for _, from := range req.spec.Host.VolumesFrom {
			ref, mode, _ := strings.Cut(from, ":")
			if other, err := f.containers.Find(ref); err == nil && !yield(other, mode != "ro") {
				return
			}
		}
	}
}

func hardOf(expressions []node.Expression) (texts []string) {
	for _, expression := range expressions {
		if !expression.Soft() {
			texts = append(texts, expression.String())
		}
	}
	return texts
}

// portNeeds draws a container away from the managers' own engines, which would open its ports on a manager's
// machine, if a gateway there has those ports or they are meant for a remote client's loopback.
func (f *finder) portNeeds(req *request) []locality.Need {
	bindings := req.spec.Host.PortBindings
	forRemoteClient := req.spec.Labels[label.Client] == gateway.RemoteClient && gateway.BindsLoopback(bindings)
	if f.gateway == nil || !forRemoteClient && !f.gateway.Forwards(bindings) {
		return nil
	}
	return []locality.Need{{Subject: "ports", Strength: locality.Preferred, Nodes: func() []*view.Engine {
		return slices.DeleteFunc(f.engines.All(), func(e *view.Engine) bool {
			return f.gateway.IsOwn(e) || f.store.Raft.IsManager(e.ID)
		})
	}}}
}

// groupNeeds draws a container to the one that Compose is replacing by it, to the others of its groups, and to the
// container through whose socket it is created.
func (f *finder) groupNeeds(req *request) (needs []locality.Need) {
	prefer := func(subject string, nodes func() []*view.Engine) {
		needs = append(needs, locality.Need{Subject: subject, Strength: locality.Preferred, Nodes: nodes})
	}
	if old, found := f.ledger.Predecessor(req.spec.Labels); found && req.replaces == nil {
		prefer("container "+old.ID, func() []*view.Engine { return view.EnginesOf(f.containers.Inventory.WithID(old.ID)) })
	}
	if len(req.spec.Placement.Spread) > 0 { // The user asked for spreading, and did not ask for grouping.
		return needs
	}
	for _, key := range f.groupBy {
		value := req.spec.Labels[key]
		if value == "" {
			continue
		}
		prefer("group "+key+"="+value, func() []*view.Engine {
			if members := f.containers.Inventory.Labelled(key, value); len(members) > 0 {
				return view.EnginesOf(members)
			}
			// After `compose down`, the first container must go where a later one's data is.
			return f.volumes.Homes.Labelled(key, value)
		})
	}
	if caller := req.Caller.Container; caller != nil {
		if e := f.engines.ByID(caller.Node); e != nil {
			prefer("the socket of container "+caller.Name, func() []*view.Engine { return []*view.Engine{e} })
		}
	}
	return needs
}

// pathNeeds holds a container to the nodes that have its devices, and the right files at its host paths.
// It also returns the check to run on the chosen node.
func (f *finder) pathNeeds(
	ctx context.Context, req *request, volumePaths []string, state *retryState,
) (needs, checks []locality.Need, err error) {
	var uses []binds.Use
	for _, path := range req.spec.DeviceFiles() {
		uses = append(uses, binds.Use{Path: path, Access: binds.Own})
	}
	paths := append(slices.DeleteFunc(req.spec.HostPaths(), req.isSocket), volumePaths...)
	named := len(paths) > 0 && (req.tied || req.replaces != nil && req.replaces.asked || f.namesOneNode(&req.scheduling))
	for _, path := range paths {
		access := binds.Write
		switch {
		case req.spec.OnlyReads(path):
			access = binds.Read
		case req.replacesTask(): // A task moves only if its label says that it can do without that data.
			continue
		}
		if named {
			access = binds.Own
		}
		uses = append(uses, binds.Use{Path: path, Access: access})
	}
	if len(uses) == 0 {
		return nil, nil, nil
	}
	if state.paths == nil {
		state.paths = f.binds.NewSearch(req.dryRun)
	}
	needs, check, err := state.paths.Plan(ctx, uses)
	return needs, []locality.Need{check}, err
}

// namesOneNode reports whether a request's constraints leave it a single node. Its user has then said
// whose files are meant.
func (f *finder) namesOneNode(r *node.Request) bool {
	isHard := func(e node.Expression) bool { return !e.Soft() }
	if !slices.ContainsFunc(r.Constraints, isHard) && !slices.ContainsFunc(r.Whitelists, isHard) {
		return false
	}
	constraints := &node.Request{Constraints: r.Constraints, Whitelists: r.Whitelists}
	return len(allowed(f.ledger, constraints, f.engines.All())) == 1
}

// PlacedByPaths reports whether a container's node was chosen for the files at its host paths. That is not so
// for one that was made directly on an engine, one that names its node or is tied to it, and a replacement that can
// do without its data.
func (p *Placer) PlacedByPaths(c *view.Container) bool {
	disposed := c.Labels[label.Replaces] != "" && c.Labels[label.Volumes] == label.Disposable
	if len(c.Binds) == 0 || c.Labels[label.SwarmID] == "" || disposed || c.Passport != nil && c.Passport.Tied {
		return false
	}
	r, err := parseExpressions(spec.DirectivesOf(c.Labels))
	return err != nil || !p.finder.namesOneNode(&r)
}
