// Package compat holds each release to what earlier ones have promised. It has only tests.
//
// testdata/promised.txt lists the Go API, commands, flags, routes, labels and metrics. To add
// what is new to it, which never removes a line:
//
//	go test ./compat -run Promises -add
//
// Each folder in testdata/formats has what one release has stored, and every later one must
// open it. When a format changes, add a folder, and leave the others as they are:
//
//	go test ./compat -run MakeFixture -fixture NAME
package compat
