// Package bench measures Shoal as a whole. It holds benchmarks only, so it adds nothing to a test run.
//
// Those named Real run the shoal binary on real engines, through agents and TLS, beside the same
// engines used directly. They need what the lab needs, and a machine that does nothing else:
//
//	go test ./bench -run '^$' -bench Real -benchtime 1x
//
// Each reports medians. One iteration takes many samples of a run or a stream, but only two of
// the 60 starts. More iterations, as with -benchtime 3x, add to them.
//
// Placement needs no engines. It measures how well the scheduler places, and gives the same figures on every run.
package bench
