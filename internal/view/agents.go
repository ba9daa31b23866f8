package view

import "strings"

// HasAgent reports whether a node joined through an agent. Such a node is known by its key, and one from
// a list or a file by its HOST:PORT.
func HasAgent(nodeID string) bool { return !strings.Contains(nodeID, ":") }
