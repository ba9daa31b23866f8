package cli

import (
	"io"

	"github.com/spf13/cobra"
)

// Tree returns the commands and their flags, to be listed and not run.
func Tree() *cobra.Command {
	root := newRootCommand(&console{stdout: io.Discard, log: newLogger(io.Discard)})
	addBuiltInCommands(root)
	root.InitDefaultVersionFlag()
	return root
}
