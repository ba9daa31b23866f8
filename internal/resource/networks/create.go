package networks

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Create creates the network that body describes, and returns the engine's answer.
func (s *Service) Create(ctx context.Context, body []byte) (string, error) {
	var options apinetwork.CreateRequest
	if err := json.Unmarshal(body, &options); err != nil {
		return "", fault.Invalid("invalid JSON: %v", err)
	}
	request := rawjson.From(gjson.ParseBytes(body))
	named, name := s.homes.Split(options.Name)
	request.Set("Name", rawjson.Encode(name))
	request.Delete(chosenKey)

	unlock, err := s.homes.Lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	copies := s.index.copies(name)
	taken := len(copies) > 0 && (named == nil || homes.On(copies, named) != nil)
	if taken && !engine.IsPredefinedNetwork(name) {
		return "", fault.Conflict("network with name %s already exists", name)
	}
	if err := s.homes.CheckAbsent(name); err != nil && named == nil && len(copies) == 0 {
		return "", err
	}
	spans, obstacle := s.overlays.spans(name, &options)
	switch {
	case named != nil:
		obstacle = ""
	case spans:
		return s.overlays.create(ctx, name, request, &options)
	case options.Driver == overlayDriver && !slices.ContainsFunc(s.engines.Healthy(), managesSwarm):
		return "", fault.Unavailable("an overlay network needs a manager that was started with --overlay")
	}
	e, err := s.nodeFor(named, name, &options)
	if err != nil {
		return "", err
	}
	var answer gjson.Result
	switch home := s.homes.Home(name); {
	case engine.IsPredefinedNetwork(name): // The engine refuses this, and its message goes to the client.
		answer, err = e.FetchCreated(ctx, createCall(request))
	// Only a plain bridge network is movable, because other drivers depend on their host's interfaces. A network stays
	// on a node that the client has named.
	case named == nil && cmp.Or(options.Driver, "bridge") == "bridge" && !options.ConfigOnly && options.ConfigFrom == nil:
		answer, err = s.createMovable(ctx, e, home, request, &options)
	default:
		if len(copies) == 0 {
			home.Request, home.ID = "", ""
		}
		answer, err = s.createOn(ctx, e, home, request)
	}
	if err != nil {
		return "", err
	}
	created := rawjson.From(answer)
	if obstacle != "" {
		warning := "network " + name + " will be on one node, with all its containers: " + obstacle
		created.Set("Warning", rawjson.Encode(warning))
	}
	return created.String(), nil
}

// createMovable gives a network its subnets and stores its request, from which it can be made again on another node.
func (s *Service) createMovable(
	ctx context.Context, e *view.Engine, home store.Home, asked rawjson.Object, options *apinetwork.CreateRequest,
) (gjson.Result, error) {
	const maxTries = 3
	for try := 1; ; try++ {
		request := asked
		release, err := s.allot(e, home.Name, &request, options)
		if err != nil {
			return gjson.Result{}, err
		}
		home.Request, home.ID = request.String(), ""
		answer, err := s.createOn(ctx, e, home, request)
		release()
		// A network that was made directly on the engine a moment ago may have the chosen subnet.
		overtaken := engine.Refused(err) && strings.Contains(err.Error(), "overlaps") && request.Get(chosenKey).Exists()
		if !overtaken || try == maxTries || e.Mirror.RefreshResources(ctx, engine.Network) != nil {
			return answer, err
		}
	}
}

func (s *Service) createOn(
	ctx context.Context, e *view.Engine, home store.Home, request rawjson.Object,
) (answer gjson.Result, err error) {
	err = s.homes.Create(ctx, e, home, func() (err error) {
		answer, err = e.FetchCreated(ctx, createCall(request))
		return err
	})
	return answer, err
}

func managesSwarm(e *view.Engine) bool { return e.Status().Swarm.ControlAvailable }

func createCall(request rawjson.Object) engine.Call {
	// Without this, Engine 20 makes a second network of a name that the manager has not seen yet.
	request.Set("CheckDuplicate", "true")
	request.Delete(chosenKey)
	return engine.Call{Method: http.MethodPost, Path: "/networks/create"}.WithJSON(request.String())
}

// nodeFor returns the node on which to create a local network. Named is the node in the request, or nil.
func (s *Service) nodeFor(named *view.Engine, name string, options *apinetwork.CreateRequest) (*view.Engine, error) {
	var needed []*view.Engine
	switch {
	case named != nil:
		needed = []*view.Engine{named}
	case options.ConfigFrom != nil:
		needed = homes.Engines(s.homes.Copies(options.ConfigFrom.Network))
	// Go to the containers that already refer to this name. Without any, go to a Testcontainers reaper that can
	// remove the network only there.
	default:
		users := s.index.containers.UsingNetwork(name)
		if len(users) == 0 && options.Driver != overlayDriver && s.overlays.reapedOnOneNode(options.Labels) {
			users = s.index.containers.Labelled(label.TestcontainersRun, options.Labels[label.TestcontainersRun])
		}
		needed = slices.DeleteFunc(view.EnginesOf(users), func(e *view.Engine) bool { return !e.Healthy() })
	}
	subnets, _ := askedSubnets(options)
	e, err := s.homes.Emptiest(func(e *view.Engine) bool {
		return understands(e, options) && (options.Driver != overlayDriver || managesSwarm(e)) &&
			slices.Contains(e.Status().Drivers[engine.Network], cmp.Or(options.Driver, "bridge")) && !isTakenOn(e, subnets)
	})
	if len(needed) > 0 {
		e, err = needed[0], view.Reachable(needed[0], "network "+name)
	}
	if err == nil && !understands(e, options) {
		err = fault.Invalid("--ipv4=false needs API %s, and node %s has %s", ipv4OptionSince, e.Name(), e.Status().API.Max)
	}
	return e, err
}

const ipv4OptionSince = "1.48"

// understands reports whether e supports all the options. An older engine would silently ignore one.
func understands(e *view.Engine, options *apinetwork.CreateRequest) bool {
	return options.EnableIPv4 == nil || *options.EnableIPv4 || e.Status().API.Has(ipv4OptionSince)
}
