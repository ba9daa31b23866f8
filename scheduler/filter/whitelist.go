package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// whitelist chooses the nodes that are on every one of the request's lists.
func whitelist(req *node.Request) []Rule {
	return hardExpressions("whitelist", req.Whitelists, (*node.Node).MeetsWhitelist)
}
