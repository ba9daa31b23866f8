package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/discovery"
)

// A release sets these with -ldflags "-X github.com/shoal-cluster/shoal/internal/cli.version=…".
var (
	version = "0.1.0-dev"
	commit  string // needed only where the build cannot see git
)

func newVersionCommand(con *console) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print Shoal's version, commit and protocol",
		Example: "  shoal version",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return con.println(versionLine()) },
	}
}

func versionLine() string {
	return fmt.Sprintf("shoal %s (commit %s, protocol %d, %s, %s/%s)",
		version, cmp.Or(commit, stampedCommit()), discovery.ProtocolVersion,
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// stampedCommit returns the commit that the go command recorded in the binary.
func stampedCommit() string {
	stamps := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			stamps[setting.Key] = setting.Value
		}
	}
	revision := fmt.Sprintf("%.12s", cmp.Or(stamps["vcs.revision"], "unknown"))
	if stamps["vcs.modified"] == "true" {
		revision += "-modified"
	}
	return revision
}
