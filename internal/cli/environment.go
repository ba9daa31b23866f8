package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// variable returns the environment variable that stands for a flag or an argument. The value is
// empty if the variable is not set.
func variable(setting string) (name, value string) {
	name = "SHOAL_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
	return name, os.Getenv(name)
}

// noVariable is the annotation of a flag that has no environment variable.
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

// discoveryURL returns a command's DISCOVERY, from its argument or its variable. It may be empty.
func discoveryURL(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	_, url := variable("discovery")
	return url
}
