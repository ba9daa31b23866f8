package inventory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/go-connections/nat"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// test reports whether a container passes a filter.
type test func(*view.Container) bool

// compile turns a query into tests, all of which a container must pass.
func (v *Inventory) compile(query Query) ([]test, error) {
	var tests []test
	args := query.Filters
	if !query.ListsAll() {
		tests = append(tests, func(c *view.Container) bool { return c.State.Running() && c.Engine.Healthy() })
	}
	for _, key := range slices.Sorted(slices.Values(args.Keys())) {
		compiled, err := v.compileFilter(query, key)
		if err != nil {
			return nil, err
		}
		if compiled != nil && len(args.Get(key)) > 0 {
			tests = append(tests, compiled)
		}
	}
	return tests, nil
}

func (v *Inventory) compileFilter(query Query, key string) (test, error) {
	args := query.Filters
	switch key {
	case "id", "isolation": // candidates has applied "id", and "isolation" is for Windows engines
		return nil, nil
	case "ancestor":
		return query.Descends, nil
	case "label":
		return func(c *view.Container) bool { return args.MatchKVList(key, c.Labels) }, nil
	case "name":
		matches := MatchPattern(args, key)
		return func(c *view.Container) bool { return matches(c.Name) || matches("/"+c.Name) }, nil
	case "node":
		matches := MatchPattern(args, key)
		return func(c *view.Container) bool { return matches(c.Engine.Name()) }, nil
	case "is-task":
		want, err := args.GetBoolOrDefault(key, false)
		return func(c *view.Container) bool {
			_, isTask := c.Labels["com.docker.swarm.task.id"]
			return isTask == want
		}, err
	case "volume":
		return anyOf(args, key, mounts)
	case "network":
		return anyOf(args, key, isOnNetwork)
	case "publish", "expose":
		return hasPort(args)
	}
	byValue := map[string]func(value string) (test, error){
		"status": hasStatus, "health": hasHealth, "exited": exitedWith,
		"before": v.listedOnSide(+1), "since": v.listedOnSide(-1),
	}
	if compile, known := byValue[key]; known {
		return anyOf(args, key, compile)
	}
	return nil, fault.Invalid("invalid filter '%s'", key)
}

// anyOf compiles each of a filter's values, and passes a container that any of them passes.
func anyOf(args filters.Args, key string, compile func(value string) (test, error)) (test, error) {
	var tests []test
	for _, value := range args.Get(key) {
		compiled, err := compile(value)
		if errdefs.IsNotFound(err) {
			return nil, err
		} else if err != nil {
			return nil, fault.Invalid("invalid filter '%s=%s': %v", key, value, err)
		}
		tests = append(tests, compiled)
	}
	return func(c *view.Container) bool {
		return slices.ContainsFunc(tests, func(passes test) bool { return passes(c) })
	}, nil
}

func hasStatus(status string) (test, error) {
	return func(c *view.Container) bool { return c.State.Status == status }, container.ValidateContainerState(status)
}

func hasHealth(health string) (test, error) {
	return func(c *view.Container) bool {
		return cmp.Or(c.State.Health, container.NoHealthcheck) == health
	}, container.ValidateHealthStatus(health)
}

func exitedWith(value string) (test, error) {
	code, err := strconv.Atoi(value)
	return func(c *view.Container) bool {
		return c.State.ExitCode == code && !c.State.Running() && !c.State.StartedAt.IsZero()
	}, err
}

// listedOnSide selects the containers listed below (+1) or above (-1) another.
func (v *Inventory) listedOnSide(side int) func(string) (test, error) {
	return func(ref string) (test, error) {
		pivot, err := v.Find(ref)
		return func(c *view.Container) bool { return newestFirst(c, pivot) == side }, err
	}
}

func mounts(value string) (test, error) {
	return func(c *view.Container) bool {
		return slices.ContainsFunc(c.Listed("Mounts").Array(), func(mount gjson.Result) bool {
			return value == cmp.Or(mount.Get("Name").Str, mount.Get("Source").Str) || value == mount.Get("Destination").Str
		})
	}, nil
}

func isOnNetwork(ref string) (test, error) {
	return func(c *view.Container) bool {
		for name, endpoint := range c.Listed("NetworkSettings.Networks").ForEach {
			if name.Str == ref || strings.HasPrefix(endpoint.Get("NetworkID").Str, ref) {
				return true
			}
		}
		return false
	}, nil
}

// hasPort serves "publish" and "expose" together: on an engine, either will do.
func hasPort(args filters.Args) (test, error) {
	published, err := anyOf(args, "publish", portInRange("PublicPort"))
	if err != nil {
		return nil, err
	}
	exposed, err := anyOf(args, "expose", portInRange("PrivatePort"))
	return func(c *view.Container) bool { return published(c) || exposed(c) }, err
}

func portInRange(field string) func(string) (test, error) {
	return func(value string) (test, error) {
		protocol, span := nat.SplitProtoPort(value)
		first, last, err := nat.ParsePortRange(span)
		return func(c *view.Container) bool {
			return slices.ContainsFunc(c.Listed("Ports").Array(), func(port gjson.Result) bool {
				number := port.Get(field).Uint()
				return port.Get("Type").Str == protocol && first <= number && number <= last
			})
		}, err
	}
}
