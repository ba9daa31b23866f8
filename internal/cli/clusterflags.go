package cli

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/cli/schedconfig"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const defaultOvercommit = 0.05

// clusterFlags say how a manager places containers and watches engines.
type clusterFlags struct {
	config        cluster.Config // the flags that need no parsing are bound to its fields
	scheduler     scheduler.Config
	schedulerFile string
	options       []string
	perNodePaths  []string
	gateway       string
	maxMove       string
	subnetPool    string
	given         func(flag string) bool
}

func (f *clusterFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.scheduler.Strategy, "strategy", "spread",
		"`name` of the way to place containers: "+strings.Join(strategy.Names(), ", "))
	flags.StringSliceVarP(&f.scheduler.Filters, "filter", "f", nil,
		"`name` of a filter to use (repeatable; default "+strings.Join(filter.Names(), ", ")+")")
	flags.StringVar(&f.schedulerFile, "scheduler-config", "",
		"YAML `file` of priorities and extenders, which SIGHUP reloads")
	flags.StringArrayVar(&f.options, "cluster-opt", nil,
		"`key=value` (repeatable; default swarm.overcommit=0.05, swarm.createretry=0)")
	flags.StringSliceVar(&f.config.GroupBy, "group-by", slices.Concat(label.Jobs, []string{label.ComposeProject}),
		"`label` whose value keeps containers together (repeatable; \"\" for none)")
	flags.StringArrayVar(&f.perNodePaths, "per-node-path", nil,
		"host `path`, such as /scratch, whose files are meant to differ from node to node (repeatable)")
	flags.IntVar(&f.config.MaxWaiting, "max-waiting", 1000, "how many creates may wait for room (shoal.wait) at one time")
	flags.StringVar(&f.maxMove, "max-move", "10GiB",
		"most data that moves between nodes unasked for one request, as a `size`")
	flags.DurationVar(&f.config.RescheduleGrace, "reschedule-grace", 30*time.Second,
		"how long a node whose host still answers may be unhealthy before its containers are rescheduled")
	flags.BoolVar(&f.config.Overlay, "overlay", false,
		"make networks span the nodes, by putting the engines into swarm mode")
	flags.StringVar(&f.subnetPool, "subnet-pool", networks.DefaultPool.String(),
		"IPv4 `range` from which each bridge network gets a /22 that is free on every node")
	flags.StringVar(&f.gateway, "gateway", "127.0.0.1",
		"`IP` of this machine at which published TCP ports answer too, or off")
	flags.BoolVar(&f.config.Classic, "classic", false, "reserve, rank, list and pull as Classic Swarm did")
	flags.IntVar(&f.config.FailureLimit, "engine-failure-retry", 3, "failed calls in a row that make an engine Unhealthy")
	flags.DurationVar(&f.config.RefreshMin, "engine-refresh-min-interval", 30*time.Second,
		"least time between full readings of an engine; by default longer beyond 150 engines")
	flags.DurationVar(&f.config.RefreshMax, "engine-refresh-max-interval", time.Minute,
		"most time between full readings of an engine; by default longer beyond 150 engines")
	f.given = flags.Changed
}

// parse returns the part of a cluster's configuration that these flags decide.
func (f *clusterFlags) parse() (config cluster.Config, err error) {
	config = f.config
	switch {
	case config.FailureLimit < 1:
		return config, errors.New("--engine-failure-retry must be at least 1")
	case config.MaxWaiting < 0:
		return config, errors.New("--max-waiting cannot be negative")
	case config.RescheduleGrace <= 0:
		return config, errors.New("--reschedule-grace must be positive")
	case config.RefreshMin <= 0:
		return config, errors.New("--engine-refresh-min-interval must be positive")
	case config.RefreshMax < config.RefreshMin:
		return config, fmt.Errorf("--engine-refresh-max-interval (%s) is below --engine-refresh-min-interval (%s)",
			config.RefreshMax, config.RefreshMin)
	}
	if !f.given("engine-refresh-min-interval") && !f.given("engine-refresh-max-interval") {
		config.RefreshMin, config.RefreshMax = 0, 0 // zero lets the intervals grow with the cluster
	}
	if config.Overlay && !f.given("group-by") { // with overlay networks, a Compose project can span nodes
		config.GroupBy = label.Jobs
	}
	for _, name := range f.perNodePaths {
		if !path.IsAbs(name) {
			return config, fmt.Errorf("--per-node-path: %q is not an absolute path", name)
		}
		config.PerNodePaths = append(config.PerNodePaths, path.Clean(name))
	}
	if f.given("subnet-pool") {
		if config.SubnetPool, err = networks.ParsePool(f.subnetPool); err != nil {
			return config, fmt.Errorf("--subnet-pool: %w", err)
		}
	}
	if f.gateway != "off" {
		if config.Gateway, err = netip.ParseAddr(f.gateway); err != nil || config.Gateway.IsMulticast() {
			return config, fmt.Errorf("--gateway: %q is neither a machine's IP address nor off", f.gateway)
		}
		config.Gateway = config.Gateway.Unmap()
	}
	if config.MaxMove, err = units.RAMInBytes(f.maxMove); err != nil || config.MaxMove < 0 { // It may overflow.
		return config, fmt.Errorf("--max-move: %q is not a size such as 500MiB or 10GiB", f.maxMove)
	}
	config.Overcommit = defaultOvercommit
	for _, option := range f.options {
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

// newScheduler returns the scheduler that the flags describe, with their file as it is now.
func (f *clusterFlags) newScheduler() (*scheduler.Scheduler, error) {
	config, err := withSchedulerFile(f.schedulerFile, f.scheduler)
	if err != nil {
		return nil, err
	}
	config.Classic = f.config.Classic
	s, err := scheduler.New(config)
	if err != nil {
		return nil, fmt.Errorf("--filter: %w", err) // everything else has been checked
	}
	return s, nil
}

// withSchedulerFile lays the file of --scheduler-config, if there is one, over config.
func withSchedulerFile(path string, config scheduler.Config) (scheduler.Config, error) {
	if path == "" {
		return config, nil
	}
	config, err := schedconfig.Load(path, config)
	if err != nil {
		return config, fmt.Errorf("--scheduler-config: %w", err)
	}
	return config, nil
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
