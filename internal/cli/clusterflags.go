package cli

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const defaultOvercommit = 0.05

// clusterFlags say how a manager places containers and watches engines.
type clusterFlags struct {
	scheduler                scheduler.Config
	schedulerFile            string
	options                  []string
	failureLimit, maxWaiting int
	rescheduleGrace          time.Duration
	refreshMin, refreshMax   time.Duration
	groupBy, perNodePaths    []string
	gateway                  string
	overlay                  bool
	given                    func(flag string) bool
	classic                  bool
}

func (f *clusterFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.scheduler.Strategy, "strategy", "spread", "`name` of the way to place containers: "+strings.Join(strategy.Names(), ", "))
	flags.StringSliceVarP(&f.scheduler.Filters, "filter", "f", nil, "`name` of a filter to use (repeatable; default "+strings.Join(filter.Names(), ", ")+")")
	flags.StringVar(&f.schedulerFile, "scheduler-config", "", "YAML `file` of priorities and extenders, which SIGHUP reloads")
	flags.StringArrayVar(&f.options, "cluster-opt", nil, "`key=value` (repeatable; default swarm.overcommit=0.05, swarm.createretry=0)")
	flags.StringSliceVar(&f.groupBy, "group-by", []string{label.TestcontainersRun, label.ComposeProject},
		"`label` whose value keeps containers together (repeatable; \"\" for none)")
	flags.StringArrayVar(&f.perNodePaths, "per-node-path", nil, "host `path`, such as /scratch, whose files are meant to differ from node to node (repeatable)")
	flags.IntVar(&f.maxWaiting, "max-waiting", 1000, "how many creates may wait for room (shoal.wait) at one time")
	flags.DurationVar(&f.rescheduleGrace, "reschedule-grace", 30*time.Second,
		"how long a node whose host still answers may be unhealthy before its containers are rescheduled")
	flags.BoolVar(&f.overlay, "overlay", false, "make networks span the nodes, by putting the engines into swarm mode")
	flags.StringVar(&f.gateway, "gateway", "127.0.0.1", "`IP` of this machine at which published TCP ports answer too, or off")
	f.given = flags.Changed
	flags.BoolVar(&f.classic, "classic", false, "reserve, list and pull as Classic Swarm did")
	flags.IntVar(&f.failureLimit, "engine-failure-retry", 3, "failed calls in a row that make an engine Unhealthy")
	flags.DurationVar(&f.refreshMin, "engine-refresh-min-interval", 30*time.Second, "least time between full readings of an engine; by default longer beyond 150 engines")
	flags.DurationVar(&f.refreshMax, "engine-refresh-max-interval", time.Minute, "most time between full readings of an engine; by default longer beyond 150 engines")
}

// parse returns the part of a cluster's configuration that these flags decide.
func (f *clusterFlags) parse() (config cluster.Config, err error) {
	switch {
	case f.failureLimit < 1:
		return config, errors.New("--engine-failure-retry must be at least 1")
	case f.maxWaiting < 0:
		return config, errors.New("--max-waiting cannot be negative")
	case f.rescheduleGrace <= 0:
		return config, errors.New("--reschedule-grace must be positive")
	case f.refreshMin <= 0:
		return config, errors.New("--engine-refresh-min-interval must be positive")
	case f.refreshMax < f.refreshMin:
		return config, fmt.Errorf("--engine-refresh-max-interval (%s) is below --engine-refresh-min-interval (%s)", f.refreshMax, f.refreshMin)
	}
	config = cluster.Config{
		Overcommit:      defaultOvercommit,
		MaxWaiting:      f.maxWaiting,
		RescheduleGrace: f.rescheduleGrace,
		FailureLimit:    f.failureLimit,
		GroupBy:         f.groupBy,
		Classic:         f.classic,
	}
	if f.given("engine-refresh-min-interval") || f.given("engine-refresh-max-interval") { // else they grow with the cluster
		config.RefreshMin, config.RefreshMax = f.refreshMin, f.refreshMax
	}
	if config.Overlay = f.overlay; f.overlay && !f.given("group-by") { // a project needs one node no longer
		config.GroupBy = []string{label.TestcontainersRun}
	}
	if config.PerNodePaths, err = parsePerNodePaths(f.perNodePaths); err != nil {
		return config, err
	}
	if f.gateway != "off" {
		if config.Gateway, err = netip.ParseAddr(f.gateway); err != nil || config.Gateway.IsMulticast() {
			return config, fmt.Errorf("--gateway: %q is neither a machine's IP address nor off", f.gateway)
		}
		config.Gateway = config.Gateway.Unmap()
	}
	for _, option := range f.options {
		if isForeign(option) {
			continue
		}
		if err := applyOption(&config, option); err != nil {
			return config, fmt.Errorf("--cluster-opt %s: %w", option, err)
		}
	}
	if _, err := strategy.ByName(f.scheduler.Strategy); err != nil {
		return config, fmt.Errorf("--strategy: %w", err)
	}
	config.Scheduler, err = f.newScheduler()
	return config, err
}

// isForeign reports whether an option is for another of Classic Swarm's drivers.
func isForeign(option string) bool { return strings.HasPrefix(option, "mesos.") }

// foreignOptions returns the options that parse passes over, without their values.
func (f *clusterFlags) foreignOptions() (ignored []string) {
	for _, option := range f.options {
		if key, _, _ := strings.Cut(option, "="); isForeign(option) {
			ignored = append(ignored, "--cluster-opt "+key)
		}
	}
	return ignored
}

func applyOption(config *cluster.Config, option string) error {
	switch key, value, _ := strings.Cut(option, "="); key {
	case "swarm.overcommit":
		share, err := strconv.ParseFloat(value, 64)
		if err != nil || share <= -1 || math.IsNaN(share) || math.IsInf(share, 0) {
			return errors.New("want a number above -1, such as 0.05")
		}
		config.Overcommit = share
	case "swarm.createretry":
		retries, err := strconv.Atoi(value)
		if err != nil || retries < 0 {
			return errors.New("want a whole number, 0 or more")
		}
		config.CreateRetries = retries
	default:
		return errors.New("the keys are swarm.overcommit and swarm.createretry")
	}
	return nil
}
