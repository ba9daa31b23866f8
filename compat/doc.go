// Package compat holds each release to what earlier ones have promised. It has only tests.
//
// testdata/promised.txt lists the commands, flags, routes, labels and metrics that the user
// docs show, and the Go API that the Go examples use. `make docs` adds what is new to it, and
// never removes a line:
//
//	go test ./compat -run Promises -add
//
// Each folder in testdata/formats has what one release has stored, and every later one must
// open it. Before a release with a new format, add its tables and fields to facts_test.go.
// Then make its folder, leave the others as they are, and record its keys:
//
//	go test ./compat -run MakeFixture -fixture FORMAT
//	go test ./internal/store -run ReleasedKeys -release
package compat
