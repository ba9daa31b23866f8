package networks

import (
	"cmp"
	"encoding/json"

	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// asked has the settings that change when a network becomes an overlay, as its client gave them. A tool that
// compares them with its own would otherwise replace the network on every run.
type asked struct {
	Driver     string
	Attachable bool
	Options    map[string]string
}

// keepAsked puts them in a label of the request.
func keepAsked(request *rawjson.Object, options *apinetwork.CreateRequest) {
	kept := rawjson.Encode(asked{cmp.Or(options.Driver, overlayDriver), options.Attachable, options.Options})
	request.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.NetworkAsked, rawjson.Encode(kept)) })
}

// askedOf reads that label. A network without one has the driver that it seems to have.
func askedOf(c *view.Resource) (a asked, kept bool) {
	if isOverlay(c) && json.Unmarshal([]byte(c.Labels[label.NetworkAsked]), &a) == nil {
		return a, true
	}
	return asked{Driver: c.Driver}, false
}

// showAsked undoes the change in a network's description. Its scope still says that it spans the nodes.
func showAsked(c *view.Resource, description *rawjson.Object) {
	a, kept := askedOf(c)
	if !kept {
		return
	}
	if a.Options == nil {
		a.Options = map[string]string{}
	}
	description.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(label.NetworkAsked) })
	description.Set("Driver", rawjson.Encode(a.Driver))
	description.Set("Attachable", rawjson.Encode(a.Attachable))
	description.Set("Options", rawjson.Encode(a.Options))
}
