// Package extender lets HTTP services filter and score nodes, in the format of Kubernetes' scheduler extenders.
// They are asked only about nodes that fit, and see the container as a Pod.
package extender

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/extender/internal/kube"
)

const (
	defaultTimeout = 5 * time.Second
	// maxWeight is the same as for a priority.
	maxWeight = 1_000_000
)

// FilterName is the filter that a refusal names if an extender made it.
const FilterName = "extender"

// Config says where an extender is, and how to use it.
type Config struct {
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

// An Extender is one service. It is safe for concurrent use.
type Extender struct {
	config Config
	// name is for messages. It leaves out the parts of the URL that can hold secrets.
	name   string
	client *kube.Client
}

// New returns an Extender, or an error that names what is wrong with c.
func New(c Config) (*Extender, error) {
	prefix, err := url.Parse(c.URLPrefix)
	if err != nil || prefix.Host == "" || prefix.Scheme != "http" && prefix.Scheme != "https" {
		return nil, errors.New("an extender's URL prefix must be http://HOST[:PORT][/PATH], or the same with https")
	}
	name := "extender " + prefix.Host + prefix.Path
	switch {
	case c.FilterVerb == "" && c.PrioritizeVerb == "":
		return nil, fmt.Errorf("%s has neither a filter verb nor a prioritize verb, so it would never be called", name)
	case !(c.Weight >= 0 && c.Weight <= maxWeight):
		return nil, fmt.Errorf("%s has weight %v: want a positive one up to %d", name, c.Weight, maxWeight)
	case c.HTTPTimeout < 0:
		return nil, fmt.Errorf("%s has a negative timeout", name)
	case c.TLS != nil && prefix.Scheme != "https":
		return nil, fmt.Errorf("%s has TLS settings, so its URL must start with https", name)
	}
	c.Weight, c.HTTPTimeout = cmp.Or(c.Weight, 1), cmp.Or(c.HTTPTimeout, defaultTimeout)
	return &Extender{config: c, name: name, client: kube.NewClient(prefix, c.TLS)}, nil
}

// handles reports whether the extender is to be asked about pod.
func (e *Extender) handles(pod *kube.Pod) bool {
	return len(e.config.ManagedResources) == 0 || slices.ContainsFunc(e.config.ManagedResources, pod.Requests)
}
