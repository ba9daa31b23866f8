package networks

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// mtuOption gives the MTU of the links that carry an overlay network. The driver subtracts its own headers.
	mtuOption = "com.docker.network.driver.mtu"
	// leastMTU is a lower limit, so that a wrong label on one node cannot make every network unusable.
	leastMTU = 576
)

func linkMTU(e *view.Engine) int { return parseMTU(e.Status().Labels[label.MTU]) }

// parseMTU never returns more than the usual MTU. A network with a larger one could not be used on an ordinary
// node that joins later.
func parseMTU(text string) int {
	if mtu, err := strconv.Atoi(text); err == nil && mtu > 0 {
		return min(max(mtu, leastMTU), label.UsualMTU)
	}
	return label.UsualMTU
}

// fitLinks gives a new overlay network the smallest MTU of any node, unless the request sets one.
func (o *overlays) fitLinks(request *rawjson.Object, options map[string]string) {
	smallest := label.UsualMTU
	for _, e := range o.engines.All() {
		smallest = min(smallest, linkMTU(e))
	}
	if smallest < label.UsualMTU && options[mtuOption] == "" {
		mtu := rawjson.Encode(strconv.Itoa(smallest))
		request.Edit("Options", func(options *rawjson.Object) { options.Set(mtuOption, mtu) })
	}
}

// carriers returns a test for the nodes that can join an overlay network, and the subject to use in a refusal. It
// rules out a node whose MTU is too small, which would lose large packets. If the MTU of every node is too small,
// it rules out none for that reason.
func (o *overlays) carriers(n *view.Resource) (suits func(*view.Engine) bool, subject string) {
	needed := parseMTU(engine.StringMap(gjson.Get(n.Summary, "Options"))[mtuOption])
	tooSmall := func(e *view.Engine) bool { return linkMTU(e) < needed }
	fits := func(e *view.Engine) bool { return !tooSmall(e) && o.fabric.Carries(e) }
	if all := o.engines.All(); slices.ContainsFunc(all, tooSmall) && slices.ContainsFunc(all, fits) {
		return fits, fmt.Sprintf("overlay network %s (which needs a link with an MTU of %d)", n.Name, needed)
	}
	return o.fabric.Carries, "overlay network " + n.Name
}
