package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// creation is one try at a create, with all that it refers to looked up.
type creation struct {
	CreateOptions
	spec    *spec.Container
	image   *images.Choice
	request *node.Request
	bid     *bid
	reign   *reign
	// task is what to record of the container, if it asks to be rescheduled.
	task *store.Task
	ties []locality.Need
	// checks are settled on the chosen node before anything is brought there.
	checks    []locality.Need
	hostPaths []string
	paths     *binds.Search // nil without host paths
	// choose resolves the name of an image, to what it meant when the request arrived.
	choose func(ref string) (*images.Choice, error)
}

func (c *Cluster) prepare(body []byte, options CreateOptions, learnt *hindsight) (job *creation, err error) {
	job = &creation{CreateOptions: options, bid: c.newBid(), reign: c.currentReign()}
	if job.spec, err = spec.Parse(body, c.rules()); err != nil {
		return nil, err
	}
	// A replacement has a few more labels, and its original may have been accepted under other rules.
	if err := cmp.Or(job.spec.CheckSize(), c.checkWhitelists(job.spec.Directives)); err != nil && job.succession == nil {
		return nil, err
	}
	if job.choose = c.images.Choose; learnt.images != nil {
		job.choose = learnt.images.Choose
	}
	if job.image, err = c.chooseImage(job); err != nil {
		return nil, err
	}
	job.spec.ResolveMountedImages(func(ref string) string {
		_, _ = job.choose(ref) // fixes its meaning; an error comes again when it is provided
		return ref
	})
	platform, err := engine.ParsePlatform(options.Platform)
	if err != nil {
		return nil, err
	}
	job.image.For(platform)
	job.spec.GiveReaperItsNodesSocket()
	c.choosePorts(job, learnt) // first, so that a replacement has the same
	if job.spec.Reschedulable() && job.succession == nil {
		c.ensureOwnSwarmID(job.spec)
		if job.task, err = c.draftTask(job.spec, options.APIVersion); err != nil {
			return nil, err
		}
	}
	if job.request, err = c.newRequest(job.spec, job.image); err != nil {
		return nil, err
	}
	job.request.Platform, job.request.Requirements = node.Platform(platform), slices.Clip(learnt.requirements)
	c.require(job.request, engine.CapabilitiesFor(&job.spec.Host))
	c.requireGPUs(job)
	if options.Name != "" {
		if job.request.Name, err = spec.CheckName(options.Name); err != nil {
			return nil, err
		}
	}
	if job.succession != nil {
		c.bindSuccessor(job)
	}
	return job, c.findTies(job)
}

func (c *Cluster) rules() spec.Rules { return spec.Rules{Classic: c.config.Classic} }

// findTies looks up what binds the container to a node, and rewrites the names
// that only a cluster understands.
func (c *Cluster) findTies(job *creation) (err error) {
	job.hostPaths = job.spec.HostPaths()
	tieVolume := c.volumes.Need
	if job.succession != nil && job.spec.Labels[label.Volumes] == label.Disposable {
		tieVolume = c.volumes.Disposable
	}
	job.spec.ResolveVolumes(func(implied volume.CreateOptions) string {
		t, name := tieVolume(implied)
		job.ties = append(job.ties, t)
		if path := c.volumes.HostPath(implied); path != "" {
			job.hostPaths = append(job.hostPaths, path)
		}
		return name
	})
	job.spec.ResolveNetworks(func(ref string) string {
		t, name, tieErr := c.networks.Need(ref)
		if tieErr == nil {
			// A move can fail and be tried elsewhere, and a volume, once made, cannot.
			job.ties = slices.Insert(job.ties, 0, t)
		} else if !errdefs.IsNotFound(tieErr) { // an engine minds that only at the start
			err = tieErr
		}
		return name
	})
	job.ties = append(job.ties, c.groupTies(job)...)
	return err
}

// warningsOn returns what the client should know of a container placed on e.
func (job *creation) warningsOn(e *engine.Engine) []string {
	warnings := job.paths.Warnings(e)
	for _, key := range job.spec.Placement.Spread {
		if key != "node" && e.Status().Labels[key] == "" {
			warnings = append(warnings, fmt.Sprintf("%s: the container is on %s, which has no label %q to spread over", label.Spread, e.Name(), key))
		}
	}
	return warnings
}
