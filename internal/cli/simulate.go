package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/simulate"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

type simulateCommand struct {
	*console
	nodes, workload, schedulerFile string
	strategies                     []string
	seed                           uint64
	containers                     int
	overcommit                     float64
	format                         formatFlag
}

func newSimulateCommand(con *console) *cobra.Command {
	c := &simulateCommand{console: con}
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Compare the strategies on a workload, with no engines",
		Long: `Replay a workload through the real scheduler under each strategy, with no engines.

The files are CSV with a header. Only name is needed, and a node's cpus and memory:

  --nodes      name,cpus,memory,gpus,labels,count
               big,16,64g,2,zone=eu disk=ssd,3
  --workload   name,cpus,memory,gpus,constraints,count,arrival,duration
               train,4,16g,1,zone==eu,10,5m,2h

All but the placed and the refused are as of the fleet's fullest moment.
Balance is 1 if all nodes are equally full, and 1/N if one of N holds everything.
Free CPU or memory is stranded on a node where no container of the workload that
reserves it would still fit.`,
		Example: `  shoal simulate --containers 80 --seed 7
  shoal simulate --nodes nodes.csv --workload workload.csv --strategy spread,binpack`,
		Args:    cobra.NoArgs,
		PreRunE: c.check,
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.nodes, "nodes", "", "CSV `file` of the nodes (default: twelve of three sizes)")
	flags.StringVar(&c.workload, "workload", "", "CSV `file` of the containers (default: drawn from the seed)")
	flags.IntVar(&c.containers, "containers", 60, "how many containers to draw")
	flags.Uint64Var(&c.seed, "seed", 1, "`number` that decides the containers drawn and the random strategy's choices")
	flags.StringSliceVar(&c.strategies, "strategy", nil,
		"`name` of a strategy to try (repeatable; default "+strings.Join(strategy.Names(), ", ")+")")
	flags.StringVar(&c.schedulerFile, "scheduler-config", "",
		"YAML `file` of priorities, as for manage; its extenders are not called")
	flags.Float64Var(&c.overcommit, "overcommit", defaultOvercommit,
		"`fraction` that a node may promise beyond what it has, as swarm.overcommit")
	c.format.register(flags)
	return cmd
}

func (c *simulateCommand) run(ctx context.Context) error {
	scenario, err := c.scenario()
	if err != nil {
		return err
	}
	if len(scenario.Scheduler.Extenders) > 0 {
		c.log.Warn("A simulation calls no extenders, so a manager with this --scheduler-config may place differently")
	}
	names := c.strategies
	if len(names) == 0 {
		names = strategy.Names()
	}
	results := make([]simulate.Result, len(names))
	for i, name := range names {
		if results[i], err = scenario.Run(ctx, name); err != nil {
			return err
		}
	}
	return c.format.print(c.stdout, results, func(w io.Writer) { fmt.Fprint(w, simulate.Report(results)) })
}

func (c *simulateCommand) check(cmd *cobra.Command, _ []string) error {
	switch sensible := c.overcommit > -1 && c.overcommit <= 10; { // false for NaN
	case c.workload != "" && cmd.Flags().Changed("containers"):
		return errors.New("--containers sizes the seeded workload, which --workload replaces: give one of them")
	case !sensible:
		return errors.New("--overcommit must be above -1 and at most 10, such as 0.05")
	case c.containers < 1 || c.containers > simulate.MaxCount:
		return fmt.Errorf("--containers must be from 1 to %d", simulate.MaxCount)
	}
	for _, name := range c.strategies {
		if _, err := strategy.ByName(name); err != nil {
			return fmt.Errorf("--strategy: %w", err)
		}
	}
	return nil
}

func (c *simulateCommand) scenario() (s simulate.Scenario, err error) {
	s = simulate.Scenario{Fleet: simulate.MixedFleet(), Overcommit: c.overcommit, Seed: c.seed}
	if c.nodes != "" {
		if s.Fleet, err = simulate.ReadFleet(c.nodes); err != nil {
			return s, fmt.Errorf("--nodes: %w", err)
		}
	}
	if c.workload == "" {
		s.Workload = simulate.SeededWorkload(c.seed, c.containers, s.Fleet)
	} else if s.Workload, err = simulate.ReadWorkload(c.workload); err != nil {
		return s, fmt.Errorf("--workload: %w", err)
	}
	s.Scheduler, err = withSchedulerFile(c.schedulerFile, scheduler.Config{})
	return s, err
}
