// Package integration specifies Shoal from the outside: real managers, agents,
// gossip and TLS on loopback, over simulated engines, driven through the Docker
// API. It has only tests, a file a topic. They wait for conditions and count
// requests; how long things take is for benchmarks to say.
//
// All managers share this process, and a stall of a second costs them their
// leader. So a test with hundreds of engines, or with inputs of many megabytes,
// does not call t.Parallel.
package integration
