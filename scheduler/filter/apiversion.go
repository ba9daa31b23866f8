package filter

import (
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// apiVersion keeps a request from engines that are too old for it, which
// would ignore the options that they do not know.
func apiVersion(req *node.Request) []Rule {
	if req.APIVersion == "" {
		return nil
	}
	lacking := "API version " + req.APIVersion
	if req.APIFeature != "" {
		lacking += " (needed for " + req.APIFeature + ")"
	}
	want := versionOrder(req.APIVersion)
	return []Rule{{
		Key:     req.APIVersion,
		Met:     func(n *node.Node) bool { return versionOrder(n.APIVersion) >= want },
		Explain: says("lacks", "lack", lacking),
	}}
}

// versionOrder turns MAJOR.MINOR into a number that sorts as versions do, with
// an unknown version first. Docker's own comparison allocates.
func versionOrder(version string) int {
	major, minor, _ := strings.Cut(version, ".")
	return leadingNumber(major)<<16 + leadingNumber(minor)
}

func leadingNumber(s string) int {
	number := 0
	for i := 0; i < len(s) && '0' <= s[i] && s[i] <= '9'; i++ {
		number = number*10 + int(s[i]-'0')
	}
	return number
}
