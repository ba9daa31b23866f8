package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// isPlugin reports whether the program was run under the name by which docker finds it.
func isPlugin(program string) bool {
	return strings.TrimSuffix(filepath.Base(program), ".exe") == "docker-shoal"
}

// runPlugin is Run for `docker shoal`, which is given docker's whole command line.
func runPlugin(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if slices.Equal(args, []string{"docker-cli-plugin-metadata"}) {
		_ = json.NewEncoder(stdout).Encode(map[string]string{ // docker reports a plugin that does not answer
			"SchemaVersion": "0.1.0", "Vendor": "Shoal", "Version": version, "ShortDescription": "Manage a Shoal cluster",
		})
		return 0
	}
	args, variables, err := fromDocker(args)
	for name, value := range variables {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		fmt.Fprintln(redactor{stderr}, "shoal:", err)
		return 1
	}
	return Program{name: "docker shoal", ownProcess: true}.Run(ctx, args, stdout, stderr)
}

// fromDocker takes docker's own flags out of its command line. It returns Shoal's arguments,
// and the environment variables that mean the same as those flags.
func fromDocker(line []string) (args []string, variables map[string]string, err error) {
	if len(line) > 1 && strings.HasPrefix(line[0], cobra.ShellCompRequestCmd) {
		return slices.Delete(slices.Clone(line), 1, 2), nil, nil
	}
	flags := pflag.NewFlagSet("docker", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	config := flags.String("config", "", "")
	dockerContext, host := flags.StringP("context", "c", "", ""), flags.StringP("host", "H", "", "")
	encrypt, verify := flags.Bool("tls", false, ""), flags.Bool("tlsverify", false, "")
	flags.BoolP("debug", "D", false, "")
	flags.StringP("log-level", "l", "", "")
	if err := flags.Parse(line); err != nil {
		return nil, nil, fmt.Errorf("%w: docker shoal takes certificates from a context, or from DOCKER_CERT_PATH", err)
	}

	variables = map[string]string{}
	if *config != "" {
		variables["DOCKER_CONFIG"] = *config
	}
	if *dockerContext != "" || *host != "" {
		variables["DOCKER_CONTEXT"], variables["DOCKER_HOST"], variables["SHOAL_HOST"] = *dockerContext, *host, ""
	}
	if *encrypt {
		variables["DOCKER_TLS"] = "1"
	}
	if *verify {
		variables["DOCKER_TLS_VERIFY"] = "1"
	}
	args = flags.Args()
	if i := slices.Index(args, "shoal"); i == 0 || i == 1 && args[0] == "help" {
		args = slices.Delete(args, i, i+1)
	}
	return args, variables, nil
}
