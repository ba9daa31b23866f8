package scheduler

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/internal/kube"
)

const defaultExtenderTimeout = 5 * time.Second

// ExtenderFilter is the Filter of a [Refusal] that an extender made.
const ExtenderFilter = "extender"

// An Extender is an HTTP service that filters or scores nodes in the format of
// Kubernetes' scheduler extenders. It is asked only about nodes that fit, and sees the
// container as a Pod.
type Extender struct {
	URLPrefix string
	// FilterVerb and PrioritizeVerb end the URLs of the calls. A call whose verb is empty is not made.
	FilterVerb, PrioritizeVerb string
	// Weight multiplies its scores, once they are scaled from 0-10 to 0-100. Zero means 1.
	Weight float64
	// HTTPTimeout bounds the two calls together. Zero means 5 seconds.
	HTTPTimeout time.Duration
	// Ignorable lets scheduling go on when the filter call fails. It always goes on
	// without the scores.
	Ignorable bool
	// NodeCacheCapable means that it is sent only the names of the nodes.
	NodeCacheCapable bool
	// ManagedResources, if any, limits it to containers that ask for one of them:
	// "cpu", "memory" or "nvidia.com/gpu".
	ManagedResources []string
	// TLS is for an https URL. Nil trusts the system's authorities.
	TLS *tls.Config
}

type extender struct {
	Extender
	// name is for messages. It leaves out the parts of the URL that can hold secrets.
	name   string
	client *kube.Client
}

func newExtender(settings Extender) (*extender, error) {
	prefix, err := url.Parse(settings.URLPrefix)
	if err != nil || prefix.Host == "" || prefix.Scheme != "http" && prefix.Scheme != "https" {
		return nil, errors.New("an extender's URL prefix must be http://HOST[:PORT][/PATH], or the same with https")
	}
	name := "extender " + prefix.Host + prefix.Path
	e := &extender{Extender: settings, name: name, client: kube.NewClient(prefix, settings.TLS)}
	switch {
	case e.FilterVerb == "" && e.PrioritizeVerb == "":
		return nil, fmt.Errorf("%s has neither a filter verb nor a prioritize verb, so it would never be called", e.name)
	case !validWeight(e.Weight):
		return nil, fmt.Errorf("%s has weight %v: want a positive one up to %d", e.name, e.Weight, maxWeight)
	case e.HTTPTimeout < 0:
		return nil, fmt.Errorf("%s has a negative timeout", e.name)
	case e.TLS != nil && prefix.Scheme != "https":
		return nil, fmt.Errorf("%s has TLS settings, so its URL must start with https", e.name)
	}
	e.Weight, e.HTTPTimeout = cmp.Or(e.Weight, 1), cmp.Or(e.HTTPTimeout, defaultExtenderTimeout)
	return e, nil
}

// handles reports whether the extender is to be asked about pod.
func (e *extender) handles(pod *kube.Pod) bool {
	return len(e.ManagedResources) == 0 || slices.ContainsFunc(e.ManagedResources, pod.Requests)
}
