package placement

import (
	"regexp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

var ipv4Address = regexp.MustCompile(`\d+(\.\d+){3}`)

// addressedBy returns the containers of a request's CI job whose addresses on the default bridge it has been handed.
// Every node hands out those same addresses, so on any other they would lead to a stranger.
func (rd *reader) addressedBy(req *request) (addressed []*view.Container) {
	var members []*view.Container
	for _, key := range label.Jobs {
		if job := req.spec.Labels[key]; job != "" {
			members = append(members, rd.containers.Inventory.Labelled(key, job)...)
		}
	}
	if len(members) == 0 {
		return nil
	}
	c := req.spec
	text := strings.Join(slices.Concat(c.Host.ExtraHosts, c.Host.DNS, c.Env, c.Entrypoint, c.Cmd), " ")
	addresses := ipv4Address.FindAllString(text, -1)
	slices.SortFunc(members, func(a, b *view.Container) int { return a.Created.Compare(b.Created) })
	for _, member := range members {
		address := member.Listed("NetworkSettings.Networks.bridge.IPAddress").Str
		if member.State.Running() && slices.Contains(addresses, address) {
			addressed = append(addressed, member)
			addresses = slices.DeleteFunc(addresses, func(other string) bool { return other == address })
		}
	}
	return addressed
}
