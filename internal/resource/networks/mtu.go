package networks

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// mtuOption is the size of the links under an overlay. The driver takes its own headers off that.
	mtuOption = "com.docker.network.driver.mtu"
	// leastMTU keeps one node's label from making every network unusable.
	leastMTU = 576
)

func linkMTU(e *engine.Engine) int { return parseMTU(e.Status().Labels[label.MTU]) }

// parseMTU gives no more than the usual size, since a larger one would shut out the next ordinary node.
func parseMTU(text string) int {
	if mtu, err := strconv.Atoi(text); err == nil && mtu > 0 {
		return min(max(mtu, leastMTU), label.UsualMTU)
	}
	return label.UsualMTU
}

// fitLinks sizes a new overlay network's packets for the smallest link, unless the request has a size.
func (s *Service) fitLinks(request *rawjson.Object, options map[string]string) {
	smallest := label.UsualMTU
	for _, e := range s.Engines.All() {
		smallest = min(smallest, linkMTU(e))
	}
	if smallest < label.UsualMTU && options[mtuOption] == "" {
		request.Edit("Options", func(options *rawjson.Object) { options.Set(mtuOption, rawjson.Encode(strconv.Itoa(smallest))) })
	}
}

// carriers returns a test for the nodes that can join an overlay network, and the network's name
// for a refusal. A node that came later with a smaller link would lose its large packets. If no
// link fits, none is worse than another.
func (s *Service) carriers(n *engine.Resource) (suits func(*engine.Engine) bool, subject string) {
	needed := parseMTU(engine.StringMap(gjson.Get(n.Summary, "Options"))[mtuOption])
	tooSmall := func(e *engine.Engine) bool { return linkMTU(e) < needed }
	fits := func(e *engine.Engine) bool { return !tooSmall(e) && s.Fabric.Carries(e) }
	if all := s.Engines.All(); slices.ContainsFunc(all, tooSmall) && slices.ContainsFunc(all, fits) {
		return fits, fmt.Sprintf("overlay network %s (which needs a link with an MTU of %d)", n.Name, needed)
	}
	return s.Fabric.Carries, "overlay network " + n.Name
}
