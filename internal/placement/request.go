package placement

import (
	"cmp"
	"strings"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// Options are the parts of a create request besides its body.
type Options struct {
	Name     string // made up if empty
	Platform string // as --platform takes it
	// APIVersion is the version in which the body is written.
	APIVersion string
	// RegistryAuth is the client's X-Registry-Auth, for a Classic cluster's pull.
	RegistryAuth string
	// ClientMachine is where the client runs, as label.Client holds it.
	ClientMachine string

	// replaces is set if the container is to take the place of a task's.
	replaces *replacement
	dryRun   bool
}

// request is a create request that has been parsed and checked. It is the result of step 1.
type request struct {
	Options
	spec     *spec.Container
	platform engine.Platform
	image    *images.Choice
	// chooseImage resolves the name of an image to what it meant when the request arrived.
	chooseImage func(ref string) (*images.Choice, error)
	// task is what to record of the container, if it asks to be rescheduled.
	task *store.Task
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

// read parses and checks a request, and fixes all that does not depend on its node: its images and its ports.
func (r *reader) read(body []byte, options Options, past *history) (req *request, err error) {
	req = &request{Options: options, chooseImage: r.images.Choose}
	if past.images != nil {
		req.chooseImage = past.images.Choose
	}
	if req.spec, err = spec.Parse(body, r.rules); err != nil {
		return nil, err
	}
	if options.replaces != nil {
		// A replacement is not checked again: it has a few more labels, and its original may have been accepted
		// under other rules. It gets the very image that the original had, whatever has become of its tag.
		var imageID string
		if req.image, imageID, err = r.images.ChooseContent(options.replaces.task.Image); err == nil {
			req.spec.Succeed(options.replaces.task.ContainerID, imageID)
		}
		req.spec.Placement.Wait = 0 // The rescheduler tries again by itself.
	} else if err = cmp.Or(req.spec.CheckSize(), checkWhitelists(req.spec.Directives, r.rules)); err == nil {
		req.image, err = req.chooseImage(req.spec.Image)
	}
	if err != nil {
		return nil, err
	}
	req.spec.ResolveMountedImages(func(ref string) string {
		_, _ = req.chooseImage(ref) // This fixes the name's meaning. An error comes again when it is provided.
		return ref
	})
	if req.platform, err = engine.ParsePlatform(options.Platform); err != nil {
		return nil, err
	}
	req.image.For(req.platform)
	req.spec.GiveReaperItsNodesSocket()
	if options.Name != "" {
		if req.Name, err = spec.CheckName(options.Name); err != nil {
			return nil, err
		}
	}
	if options.replaces != nil {
		return req, nil
	}

	r.choosePorts(req, past) // This comes before the task is drafted, so that a replacement gets the same ports.
	if req.spec.Reschedulable() {
		// A request that was copied from another container has that one's Swarm ID.
		swarmID := req.spec.Labels[label.SwarmID]
		if _, taken := r.store.Task(swarmID); taken || len(r.containers.Inventory.Labelled(label.SwarmID, swarmID)) > 0 {
			req.spec.Labels[label.SwarmID] = spec.NewSwarmID()
		}
		req.task, err = r.draftTask(req.spec, options.APIVersion)
	}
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
func (r *reader) choosePorts(req *request, past *history) {
	host := &req.spec.Host
	delete(req.spec.Labels, label.Client)
	// An engine or a network may be set to bind to loopback where the request names no address.
	publishes := len(host.PortBindings) > 0 || host.PublishAllPorts
	if gateway.BindsLoopback(host.PortBindings) || publishes && req.ClientMachine == gateway.RemoteClient {
		req.spec.Labels[label.Client] = req.ClientMachine
	}
	if r.gateway == nil || req.dryRun {
		return
	}
	var exposed nat.PortSet
	if candidates := req.image.Candidates(); len(candidates) > 0 {
		exposed = candidates[0].ExposedPorts
	} else if !r.rules.Classic {
		return // The client is about to be told to pull.
	}
	r.gateway.Release(past.ports)
	past.ports = req.spec.ChoosePorts(exposed, r.gateway.Allocate)
}

// draftTask returns what to record of a container. The request must not have been rewritten for a node yet.
func (r *reader) draftTask(container *spec.Container, apiVersion string) (*store.Task, error) {
	if container.Fenced() && !r.hasAgents {
		return nil, fault.Invalid("label %s needs an agent beside the engine to stop the container, "+
			"and the engines of a list or a file have none", label.Fence)
	}
	task := &store.Task{SwarmID: container.Labels[label.SwarmID], APIVersion: apiVersion, Fenced: container.Fenced()}
	portable, err := spec.Parse([]byte(container.Request()), r.rules)
	if err != nil {
		return nil, err
	}
	// Other containers are referred to by Swarm ID: a container's ID changes when it moves, and its name may too.
	portable.ResolveContainers(func(ref string) string {
		other, err := r.containers.Find(ref)
		if err != nil {
			return ref
		}
		otherTask, _ := r.store.TaskIn(other.ID) // An adopted container has no label to go by.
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
