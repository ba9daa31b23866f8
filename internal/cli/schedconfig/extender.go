package schedconfig

import (
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler"
)

// resourceNames are all that a container can ask for. An extender that managed any other would never be called.
var resourceNames = []string{"cpu", "memory", "nvidia.com/gpu"}

func extender(v value, earlier []scheduler.Extender) (e scheduler.Extender, err error) {
	var enableHTTPS bool
	given, err := v.mapping(fields{
		"urlPrefix":        into(&e.URLPrefix, text),
		"filterVerb":       into(&e.FilterVerb, text),
		"prioritizeVerb":   into(&e.PrioritizeVerb, text),
		"bindVerb":         uncalledVerb,
		"preemptVerb":      uncalledVerb,
		"weight":           into(&e.Weight, extenderWeight),
		"httpTimeout":      into(&e.HTTPTimeout, duration),
		"ignorable":        into(&e.Ignorable, boolean),
		"nodeCacheCapable": into(&e.NodeCacheCapable, boolean),
		"managedResources": into(&e.ManagedResources, listOf(managedResource)),
		"enableHTTPS":      into(&enableHTTPS, boolean),
		"tlsConfig":        into(&e.TLS, tlsConfig),
	})
	sameCalls := func(other scheduler.Extender) bool {
		return other.URLPrefix == e.URLPrefix && other.FilterVerb == e.FilterVerb && other.PrioritizeVerb == e.PrioritizeVerb
	}
	switch {
	case err != nil:
		return e, err
	case enableHTTPS && !strings.HasPrefix(strings.ToLower(e.URLPrefix), "https://"):
		return e, given.at("enableHTTPS").errorf("enableHTTPS is true, but urlPrefix does not start with https://: change one of them")
	case slices.ContainsFunc(earlier, sameCalls):
		return e, v.errorf("an extender with this urlPrefix and these verbs is given twice")
	}
	return e, given.at("urlPrefix").vet(scheduler.Config{Extenders: []scheduler.Extender{e}})
}

func uncalledVerb(v value) error {
	verb, err := text(v)
	if verb != "" {
		return v.errorf("Shoal does not call %s, only filterVerb and prioritizeVerb: remove it", v.name)
	}
	return err
}

// extenderWeight refuses 0, which turns a priority off but which the scheduler would take for 1 here.
func extenderWeight(v value) (float64, error) {
	weight, err := number(v)
	if err == nil && weight <= 0 {
		return 0, v.want("a positive number; to do without the scores, remove prioritizeVerb")
	}
	return weight, err
}

func managedResource(v value, earlier []string) (name string, err error) {
	var ignored bool
	given, err := v.mapping(fields{"name": into(&name, text), "ignoredByScheduler": into(&ignored, boolean)})
	switch {
	case err != nil:
		return "", err
	case !slices.Contains(resourceNames, name):
		return "", given.at("name").errorf("unknown resource %q: choose among %s", name, strings.Join(resourceNames, ", "))
	case slices.Contains(earlier, name):
		return "", given.at("name").errorf("resource %s is given twice", name)
	case ignored:
		return "", given.at("ignoredByScheduler").errorf("Shoal always checks that a node has enough %s: remove ignoredByScheduler, or make it false", name)
	}
	return name, nil
}
