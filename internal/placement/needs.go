package cluster

import (
	"maps"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// newRequest tells the scheduler what a container needs of a node.
func (c *Cluster) newRequest(container *spec.Container, image *images.Choice) (*node.Request, error) {
	req, err := requestWith(container.Directives)
	if err != nil {
		return nil, err
	}
	req.Resources = node.Resources(container.Reservation())
	req.Image = imageOf(container.Image, image)
	req.Strategy, req.Spread = container.Placement.Strategy, container.Placement.Spread
	if _, err := strategy.ByName(req.Strategy); err != nil && req.Strategy != "" {
		return nil, fault.Invalid("label %s: %v", label.Strategy, err)
	}

	// The engine will add the image's labels and ports to the request's.
	req.Labels = map[string]string{}
	exposed := nat.PortSet{}
	if candidates := image.Candidates(); len(candidates) > 0 {
		container.Disown(candidates[0].Labels)
		maps.Copy(req.Labels, candidates[0].Labels)
		maps.Copy(exposed, candidates[0].ExposedPorts)
	}
	maps.Copy(req.Labels, container.Labels)
	req.Group = groupOf(req.Labels, container.Image)
	maps.Copy(exposed, container.ExposedPorts)
	req.Ports = portsOf(engine.HostPorts(container.Host.NetworkMode, container.Host.PortBindings, exposed))

	feature := container.NewestFeature()
	req.APIVersion, req.APIFeature = feature.Since, feature.Name
	req.Dependencies, err = c.resolveDependencies(container)
	return req, err
}

// readDirectives is requestWith for what a client asks.
func (c *Cluster) readDirectives(directives spec.Directives) (*node.Request, error) {
	if err := c.checkWhitelists(directives); err != nil {
		return nil, err
	}
	return requestWith(directives)
}

// checkWhitelists refuses node!=NAME. A whitelist's operator has no effect, as in Classic Swarm,
// so that would choose the very node that it was meant to avoid.
func (c *Cluster) checkWhitelists(directives spec.Directives) error {
	for _, text := range directives.Whitelists {
		if key, _, _ := strings.Cut(text, "="); strings.HasSuffix(key, "!") && !c.config.Classic {
			return fault.Invalid(`whitelist: "%.200s" cannot exclude nodes: use constraint:node!=NAME for each`, text)
		}
	}
	return nil
}

// requestWith returns a request with the directives' expressions.
func requestWith(directives spec.Directives) (*node.Request, error) {
	if err := directives.CheckSize(); err != nil {
		return nil, err
	}
	var req node.Request
	for _, kind := range []struct {
		name   string
		texts  []string
		parsed *[]node.Expression
	}{
		{"constraint", directives.Constraints, &req.Constraints},
		{"affinity", directives.Affinities, &req.Affinities},
		{"whitelist", directives.Whitelists, &req.Whitelists},
	} {
		for _, text := range kind.texts {
			expression, err := node.ParseExpression(text)
			if err != nil {
				return nil, fault.Invalid("%s: %v", kind.name, err)
			}
			*kind.parsed = append(*kind.parsed, expression)
		}
	}
	return &req, nil
}

// resolveDependencies finds the containers that must be on the same node, and
// rewrites the references that only a cluster understands. One that does not
// exist is left for the engine to complain of.
func (c *Cluster) resolveDependencies(container *spec.Container) (dependencies []node.Dependency, err error) {
	container.ResolveContainers(func(ref string) string {
		other, findErr := c.find(ref)
		if findErr != nil {
			if !errdefs.IsNotFound(findErr) {
				err = findErr
			}
			return ref
		}
		if ref == other.Labels[label.SwarmID] { // as a task's record has it, and no user would know it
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

// runnable returns req, limited to the nodes that have a platform for which the image exists.
func (c *Cluster) runnable(req node.Request, image *images.Choice) node.Request {
	key := []string{"runs"}
	for _, candidate := range image.Candidates() {
		key = append(key, candidate.Platform.String())
	}
	req.Requirements = append(slices.Clip(req.Requirements), node.Requirement{
		Unmet: "could not run the image's platform",
		Key:   strings.Join(key, " "),
		Met: func(n *node.Node) bool {
			e := c.engines.ByID(n.ID)
			return e != nil && image.RunsOn(e)
		},
	})
	return req
}

// imageOf knows an image by its fingerprints: its IDs differ between engines, and a node
// that has an older image of the same name would still need a copy.
func imageOf(ref string, choice *images.Choice) node.Image {
	image := node.Image{Name: ref}
	for _, candidate := range choice.Candidates() {
		image.Refs = append(image.Refs, candidate.Fingerprint)
		image.Size = max(image.Size, candidate.Size)
	}
	return image
}
