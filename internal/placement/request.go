package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// Options are the parts of a create request besides its body.
type Options struct {
	Name     string // made up if empty
	Platform string // as --platform takes it
	// APIVersion is the version in which the body is written.
	APIVersion string
	// RegistryAuth is the client's X-Registry-Auth, for a Classic cluster's pull.
	RegistryAuth string
	// Caller is zero if Shoal itself makes the container.
	Caller access.Caller

	// replaces is set if the container is to take the place of another.
	replaces *replacement
	dryRun   bool
}

// request is a create request that has been parsed and checked. It is the result of step 1.
type request struct {
	Options
	spec  *spec.Container
	image *images.Choice
	// chooseImage resolves the name of an image to what it meant when the request arrived.
	chooseImage func(ref string) (*images.Choice, error)
	// scheduling is what the request itself says of its node, in the scheduler's terms.
	scheduling node.Request
	// task is what to record of the container, if it asks to be rescheduled.
	task *store.Task
	// related has the containers that it depends on, or must be beside.
	related []*view.Container

	// sockets are those to the cluster. They have paths once a node is chosen. LacksSocket is set if an agent is why
	// the container gets its node's own socket instead.
	sockets     []passport.Socket
	lacksSocket bool
	// hostAccess names something that gives it a hold on its host. Tied is set if that must be its caller's host.
	hostAccess string
	tied       bool
}

// reader reads create requests.
type reader struct {
	rules      spec.Rules
	hasAgents  bool
	images     *images.Service
	containers *lookup.Containers
	store      *store.Store
	gateway    *gateway.Gateway
}

// read parses and checks a request, and fixes all that does not depend on its node: its images, its ports
// and the containers that it refers to.
func (rd *reader) read(body []byte, options Options, state *retryState) (req *request, err error) {
	req = &request{Options: options, chooseImage: rd.images.Provider.Choose}
	if state.images != nil {
		req.chooseImage = state.images.Choose
	}
	parse := spec.Receive
	if options.replaces != nil {
		parse = spec.Parse
	}
	if req.spec, err = parse(body, rd.rules); err != nil {
		return nil, err
	}
	if options.replaces != nil {
		// A replacement is not checked again: it has a few more labels, and its original may have been accepted
		// under other rules. It gets the very image that the original had, whatever has become of its tag.
		var imageID string
		if req.image, imageID, err = rd.images.Provider.ChooseByKey(options.replaces.image); err == nil {
			req.spec.UseImageID(imageID)
		}
		if options.replaces.bundle == nil {
			req.spec.Labels[label.Replaces] = options.replaces.original.ID
		}
		req.spec.Placement.Wait = 0 // Whoever wants it tries again, or waits in its place.
	} else if err = cmp.Or(req.spec.CheckSize(), checkWhitelists(req.spec.Directives, rd.rules)); err == nil {
		req.image, err = req.chooseImage(req.spec.Image)
	}
	if err != nil {
		return nil, err
	}
	req.spec.ResolveMountedImages(func(ref string) string {
		_, _ = req.chooseImage(ref) // This fixes the name's meaning. An error comes again when it is provided.
		return ref
	})
	platform, err := engine.ParsePlatform(options.Platform)
	if err != nil {
		return nil, err
	}
	req.image.For(platform)
	if err := req.readSockets(); err != nil {
		return nil, err
	}
	if options.replaces == nil {
		rd.choosePorts(req, state) // This comes before the task is drafted, so that a replacement gets the same ports.
	}
	if options.replaces == nil && req.spec.Reschedulable() {
		if req.task, err = rd.draftTask(req.spec, options.APIVersion, req.sockets...); err != nil {
			return nil, err
		}
	}
	if req.scheduling, err = rd.schedulerRequest(req); err == nil && options.Name != "" {
		req.Name, err = spec.CheckName(options.Name)
	}
	req.scheduling.Name, req.scheduling.Platform = req.Name, node.Platform(platform)
	return req, err
}

// checkWhitelists refuses node!=NAME. A whitelist's operator has no effect, as in Classic Swarm,
// so that would choose the very node that it was meant to avoid.
func checkWhitelists(directives spec.Directives, rules spec.Rules) error {
	for _, text := range directives.Whitelists {
		if key, _, _ := strings.Cut(text, "="); strings.HasSuffix(key, "!") && !rules.Classic {
			return fault.Invalid(`whitelist: "%.200s" cannot exclude nodes: use constraint:node!=NAME for each`, text)
		}
	}
	return nil
}

// choosePorts gives a container host ports that no other has, on any node. It also labels the container with
// its client's machine, which tells every manager's gateway who may reach ports that are bound to loopback.
func (rd *reader) choosePorts(req *request, state *retryState) {
	host := &req.spec.Host
	// An engine or a network may be set to bind to loopback where the request names no address.
	publishes := len(host.PortBindings) > 0 || host.PublishAllPorts
	if gateway.BindsLoopback(host.PortBindings) || publishes && req.Caller.Machine == gateway.RemoteClient {
		req.spec.Labels[label.Client] = req.Caller.Machine
	}
	if rd.gateway == nil || req.dryRun {
		return
	}
	var exposed nat.PortSet
	if candidates := req.image.Candidates(); len(candidates) > 0 {
		exposed = candidates[0].ExposedPorts
	} else if !rd.rules.Classic {
		return // The client is about to be told to pull.
	}
	rd.gateway.Release(state.ports)
	state.ports = req.spec.ChoosePorts(exposed, rd.gateway.Allocate)
}

// draftTask returns what to record of a container. The request must not have been rewritten for a node yet.
func (rd *reader) draftTask(
	container *spec.Container, apiVersion string, sockets ...passport.Socket,
) (*store.Task, error) {
	if container.Fenced() && !rd.hasAgents {
		return nil, fault.Invalid("label %s needs an agent beside the engine to stop the container, "+
			"and the engines of a list or a file have none", label.Fence)
	}
	task := &store.Task{SwarmID: container.Labels[label.SwarmID], APIVersion: apiVersion, Fenced: container.Fenced()}
	portable, err := spec.Parse([]byte(container.Request()), rd.rules)
	if err != nil {
		return nil, err
	}
	for _, socket := range sockets { // A replacement has no client, whose own socket a path could be.
		if !slices.Contains(portable.BoundSockets(), socket.Asked) {
			portable.Rebind(socket.Asked, spec.EngineSocket)
		}
	}
	// Other containers are referred to by Swarm ID: a container's ID changes when it moves, and its name may too.
	portable.ResolveContainers(func(ref string) string {
		other, err := rd.containers.Find(ref)
		if err != nil {
			return ref
		}
		otherTask, _ := rd.store.Tasks.ByContainer(other.ID) // An adopted container has no label to go by.
		swarmID := cmp.Or(otherTask.SwarmID, other.Labels[label.SwarmID])
		if swarmID == "" {
			return other.Name
		}
		task.Needs = append(task.Needs, swarmID)
		return swarmID
	})
	task.Request = portable.Request()
	return task, limit.Check("bytes to be stored", len(task.Request), limit.StoredBytes)
}

// schedulerRequest returns what the request itself says of its node: expressions, resources and ports.
func (rd *reader) schedulerRequest(req *request) (node.Request, error) {
	container := req.spec
	r, err := parseExpressions(container.Directives)
	if err != nil {
		return r, err
	}
	r.Resources = node.Resources(container.Reservation())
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
		container.BlankImageLabels(candidates[0].Labels)
		maps.Copy(r.Labels, candidates[0].Labels)
		maps.Copy(exposed, candidates[0].ExposedPorts)
	}
	maps.Copy(r.Labels, container.Labels)
	maps.Copy(exposed, container.ExposedPorts)
	r.Group = groupOf(r.Labels, container.Image)
	r.Ports = portsOf(engine.HostPorts(container.Host.NetworkMode, container.Host.PortBindings, exposed))

	feature := container.NewestFeature()
	r.APIVersion, r.APIFeature = feature.Since, feature.Name
	if r.Dependencies, err = rd.dependencies(req); req.replaces != nil && req.replaces.bundle != nil {
		r.Dependencies, r.Affinities = nil, withoutCompanions(r.Affinities, req.replaces.bundle.Things().Containers)
		if req.replaces.released {
			r.Resources, r.Ports = node.Resources{}, nil
		}
	}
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
func (rd *reader) dependencies(req *request) (dependencies []node.Dependency, err error) {
	for _, ref := range req.spec.Companions() {
		if other, err := rd.containers.Find(ref); err == nil && other.IsCalled(ref) {
			req.related = append(req.related, other)
		}
	}
	if req.replaces == nil {
		for _, other := range rd.addressedBy(req) {
			dependencies = append(dependencies, node.Dependency{Name: other.Name, ID: other.ID})
			req.related = append(req.related, other)
		}
	}
	req.spec.ResolveContainers(func(ref string) string {
		other, findErr := rd.containers.Find(ref)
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
		switch req.related = append(req.related, other); {
		case req.replaces != nil && req.replaces.bundle != nil: // The other's copy has another ID.
		case strings.HasPrefix(other.ID, ref) || strings.TrimPrefix(ref, "/") == other.Name:
			return ref
		case ref == other.PublicID():
			return other.ID
		}
		return other.Name
	})
	return dependencies, err
}
