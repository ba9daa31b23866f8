package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// obsoleteFlags are those of Classic Swarm that mean nothing now. They are accepted so that
// an old command line runs, and stay out of the help.
type obsoleteFlags struct {
	flags  *pflag.FlagSet
	names  []string
	driver string
}

func (f *obsoleteFlags) forManage(flags *pflag.FlagSet) {
	old := pflag.NewFlagSet("", pflag.ContinueOnError)
	old.StringVarP(&f.driver, "cluster-driver", "c", "swarm", "")
	for _, name := range []string{"experimental", "replication", "refresh-on-node-filter"} {
		old.Bool(name, false, "")
	}
	for _, name := range []string{"replication-ttl", "engine-refresh-retry", "container-name-refresh-filter", "discovery-opt"} {
		old.String(name, "", "")
	}
	f.register(flags, old)
}

func (f *obsoleteFlags) forJoin(flags *pflag.FlagSet) {
	old := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, name := range []string{"heartbeat", "ttl", "delay", "discovery-opt"} {
		old.String(name, "", "")
	}
	f.register(flags, old)
}

func (f *obsoleteFlags) register(flags, old *pflag.FlagSet) {
	old.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = true
		denyVariable(flag)
		f.names = append(f.names, flag.Name)
	})
	f.flags = flags
	flags.AddFlagSet(old)
}

// dismiss warns once of all the obsolete flags that were given, and of the others that it is told of.
func (f *obsoleteFlags) dismiss(log logrus.FieldLogger, others ...string) error {
	if f.driver != "" && f.driver != "swarm" {
		return fmt.Errorf("--cluster-driver: Shoal manages Docker engines itself, and has no driver %q", f.driver)
	}
	var ignored []string
	for _, name := range f.names {
		if f.flags.Changed(name) {
			ignored = append(ignored, "--"+name)
		}
	}
	if ignored = append(ignored, others...); len(ignored) > 0 {
		log.Warnf("Ignoring %s, which Shoal has no use for: see docs/migrating.md", strings.Join(ignored, ", "))
	}
	return nil
}

// withClassicDashes lets `manage` and `list` have long flags with one dash, as Classic Swarm's did,
// and its --experimental before the command.
func withClassicDashes(root *cobra.Command, args []string) []string {
	for _, name := range []string{"manage", "list"} {
		cmd, _, _ := root.Find([]string{name}) // both exist
		rewritten := slices.Clone(args)
		for i, arg := range args {
			flag, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), "=")
			if strings.HasPrefix(arg, "-") && len(flag) > 1 && cmd.Flag(flag) != nil {
				rewritten[i] = "-" + arg
			}
			if rewritten[i] == "--experimental" {
				rewritten[i] += "=true" // or the command after it would be taken for its value
			}
		}
		if found, _, err := root.Find(rewritten); err == nil && found == cmd {
			return rewritten
		}
	}
	return args
}
