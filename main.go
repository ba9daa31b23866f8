// Shoal makes many Docker engines look like one.
package main

import (
	"os"

	"github.com/shoal-cluster/shoal/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
