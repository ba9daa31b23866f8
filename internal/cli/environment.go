package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// variable finds the environment variable that stands for a flag or argument.
// The value is empty if none is set.
func variable(setting string) (name, value string) {
	suffix := strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
	name = "SHOAL_" + suffix
	inClassicSwarm := setting == "discovery" || setting == "host" || setting == "advertise"
	if inClassicSwarm && os.Getenv(name) == "" {
		name = "SWARM_" + suffix
	}
	return name, os.Getenv(name)
}

const noVariable = "no variable"

// denyVariable makes a flag one that only the command line can set.
func denyVariable(flag *pflag.Flag) { flag.Annotations = map[string][]string{noVariable: {}} }

// setFromEnvironment sets each flag that the command line left out from its variable.
func setFromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name, value := variable(flag.Name)
		if value == "" || flag.Changed || flag.Name == "help" || flag.Annotations[noVariable] != nil {
			return
		}
		if err := setFlag(flags, flag, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	})
	return errors.Join(errs...)
}

func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, value string) error {
	if _, repeatable := flag.Value.(pflag.SliceValue); !repeatable {
		return flags.Set(flag.Name, value)
	}
	list := csv.NewReader(strings.NewReader(value)) // so that a quoted item can hold a comma
	list.LazyQuotes, list.TrimLeadingSpace = true, true
	items, err := list.Read()
	if err != nil {
		return err
	}
	for _, item := range items {
		if err := flags.Set(flag.Name, item); err != nil {
			return err
		}
	}
	return nil
}

// discoveryURL is a command's DISCOVERY, which may be empty.
func discoveryURL(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	_, url := variable("discovery")
	return url
}

// resolveFlagAlias accepts Classic Swarm's second names for flags.
func resolveFlagAlias(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "api-enable-cors":
		return "cors"
	case "addr":
		return "advertise"
	}
	return pflag.NormalizedName(name)
}
