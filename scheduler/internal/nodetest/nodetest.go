// Package nodetest builds the scheduler's inputs for tests.
package nodetest

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Expressions parses constraints or affinities that are known to be well formed.
func Expressions(tb testing.TB, texts ...string) (expressions []node.Expression) {
	tb.Helper()
	for _, text := range texts {
		e, err := node.ParseExpression(text)
		if err != nil {
			tb.Fatal(err)
		}
		expressions = append(expressions, e)
	}
	return expressions
}
