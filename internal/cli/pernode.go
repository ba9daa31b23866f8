package cli

import (
	"fmt"
	"path"
)

// parsePerNodePaths checks and cleans the values of --per-node-path.
func parsePerNodePaths(given []string) (paths []string, err error) {
	for _, name := range given {
		if !path.IsAbs(name) {
			return nil, fmt.Errorf("--per-node-path: %q is not an absolute path", name)
		}
		paths = append(paths, path.Clean(name))
	}
	return paths, nil
}
