package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// A guard decides whether a confined caller's request may go on to its handler. A route that needs more than a
// reader's role and has no guard is closed to such callers, which keeps them from the cluster's administration.
type guard func(confined) error

// confined is a request that has come through a container's socket, and must stay within that container's reach.
type confined struct {
	*request
	cluster *cluster.Cluster
	reach   *reach.Reach
}

// checkReach applies the guard of the request's route, if the caller is confined.
func checkReach(c *cluster.Cluster, r *request) error {
	switch within := reach.Of(r.caller); {
	case within == nil || r.route.role == access.Reader:
		return nil
	case r.route.guard == nil:
		return within.Refuse("cannot use %s %s", r.Method, r.route.pattern())
	default:
		r.Request = r.WithContext(within.Into(r.Context()))
		return r.route.guard(confined{r, c, within})
	}
}

// passes is the guard of a route that can do no harm, or whose handler minds the reach itself.
func passes(confined) error { return nil }

func changesContainer(r confined) error { return r.vet(r.name(), r.reach.CheckChange) }

func entersContainer(r confined) error { return r.vet(r.name(), r.reach.CheckEntry) }

// readsFiles is for reading a container's files, which include its mounts.
func readsFiles(r confined) error { return r.vet(r.name(), r.reach.CheckLender) }

// commitsContainer counts as a change, since the container is paused meanwhile.
func commitsContainer(r confined) error { return r.vet(r.query("container"), r.reach.CheckChange) }

// vet checks the container that ref means now. The handler will refuse any other.
func (r confined) vet(ref string, check func(*view.Container) error) error {
	c, err := r.cluster.Containers.Reachable(ref)
	if err != nil {
		return err
	}
	r.vetted = c.PublicID()
	return check(c)
}

func createsExec(r confined) error {
	options, _, err := peek[container.ExecOptions](r.request)
	if err != nil {
		return err
	}
	return r.vet(r.name(), func(c *view.Container) error { return r.checkExec(c, options.Privileged) })
}

// usesExec is needed because an inspect shows the IDs of the execs that others have created.
func usesExec(r confined) error {
	e, err := r.cluster.Execs.Find(r.Context(), r.vars["id"])
	if err != nil || r.reach.IsHome(e) {
		return err
	}
	exec, err := e.FetchObject(r.Context(), engine.Call{Path: "/exec/" + r.vars["id"] + "/json"})
	if err != nil {
		return err
	}
	c := e.Mirror.Container(exec.Get("ContainerID").Str)
	if c == nil {
		return fault.NotFound("No such exec instance: %s", r.vars["id"])
	}
	return r.checkExec(c, exec.Get("ProcessConfig.privileged").Bool())
}

func (r confined) checkExec(c *view.Container, privileged bool) error {
	if privileged && !r.reach.IsHome(c.Engine) {
		return r.reach.Refuse("cannot run a privileged command on node %s", c.Engine.Name())
	}
	return r.reach.CheckEntry(c)
}

func connectsContainer(r confined) error {
	_, body, err := peek[network.ConnectOptions](r.request)
	if err != nil {
		return err
	}
	err = r.vet(body.Get("Container").Str, r.reach.CheckChange)
	r.amend(body, "Container", r.vetted)
	return err
}

func removesImage(r confined) error {
	things, err := r.cluster.Images.Remover.Things(r.name())
	for _, thing := range things {
		err = cmp.Or(err, r.reach.Check(thing))
	}
	return err
}

func removesVolume(r confined) error {
	thing, err := r.cluster.Volumes.Thing(r.name())
	if errdefs.IsNotFound(err) && r.flag("force") {
		return nil
	}
	return cmp.Or(err, r.reach.Check(thing))
}

func removesNetwork(r confined) error {
	thing, err := r.cluster.Networks.Thing(r.name())
	if err != nil {
		return err
	}
	r.vars["name"] = thing.Ref // The name could come to mean the network whose ID begins with it.
	return r.reach.Check(thing)
}

func createsVolume(r confined) error {
	return createAtHomeIf(r, volumes.MountsHost, r.cluster.Volumes.Exists)
}

func createsNetwork(r confined) error {
	return createAtHomeIf(r, networks.UsesHost, r.cluster.Networks.Exists)
}

// createAtHomeIf sends a new volume or network to the caller's own node, if it would use that node's host.
func createAtHomeIf[T volume.CreateOptions | network.CreateRequest](
	r confined, usesHost func(T) bool, exists func(name string) bool,
) error {
	options, body, err := peek[T](r.request)
	if err != nil || !usesHost(options) || exists(body.Get("Name").Str) {
		return err
	}
	home, err := homeOf(r.cluster, r.caller.Container)
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(body.Get("Name").Str, home.Name()+"/")
	if node, _, qualified := strings.Cut(name, "/"); qualified && r.cluster.Engines.Named(node) != nil {
		return r.reach.Refuse("cannot use the host of node %s", node)
	}
	r.amend(body, "Name", home.Name()+"/"+name)
	return nil
}

// homeOf returns the node of the container that is calling.
func homeOf(c *cluster.Cluster, caller *access.Container) (*view.Engine, error) {
	home := c.Engines.ByID(caller.Node)
	if home == nil {
		return nil, fault.Unavailable("the node of container %s has left the cluster", caller.Name)
	}
	return home, view.Reachable(home, "container "+caller.Name)
}

// peek decodes a request's body as an engine would, and leaves it to be read again.
func peek[T any](r *request) (decoded T, document rawjson.Object, err error) {
	body, err := readJSON(r)
	if err != nil {
		return decoded, document, err
	}
	if err := json.Unmarshal(body, &decoded); err != nil {
		return decoded, document, fault.Invalid("invalid JSON: %v", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return decoded, rawjson.From(gjson.ParseBytes(body)), nil
}

// amend has the handler get the body with another value for one key.
func (r confined) amend(body rawjson.Object, key, value string) {
	body.Set(key, rawjson.Encode(value))
	r.Body = io.NopCloser(strings.NewReader(body.String()))
}
