package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/shoal-cluster/shoal/internal/agent/holder"
)

// holdCommand is followed by the path of a socket. Only an agent runs it, so it is not among the commands that the help
// and the completions know.
const holdCommand = "hold"

func runHolder(ctx context.Context, socket string, stderr io.Writer) int {
	if err := holder.Run(ctx, socket); err != nil {
		fmt.Fprintln(redactor{stderr}, "shoal:", err)
		return 1
	}
	return 0
}
