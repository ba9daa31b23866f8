// Package e2e tests the shoal binary as people use it: with the real docker CLI, on real engines.
//
// A test that harms nothing runs in parallel on the shared cluster, through a client that keeps its
// containers apart from the others'. One that breaks something, or counts on empty nodes, starts a
// private cluster. The files named harness_* hold no tests.
package e2e
