package simengine

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strings"
)

// A link gives its target a further name, /OWNER/ALIAS. It follows the renaming of either.
type link struct {
	owner, target *storedContainer
	alias         string
}

func (l link) name() string { return "/" + l.owner.name + "/" + l.alias }

// linksFor resolves a new container's links. On a user's network they are left to DNS, and need no target.
func (x *containerIndex) linksFor(ctr *storedContainer) ([]link, error) {
	if mode := ctr.host.NetworkMode; mode != "" && mode.IsUserDefined() {
		return nil, nil
	}
	var links []link
	for _, asked := range ctr.host.Links {
		name, alias, _ := strings.Cut(asked, ":")
		target, err := x.find(name)
		if err != nil {
			return nil, refuse(http.StatusBadRequest, "could not get container for %s: %v", name, err)
		}
		links = append(links, link{owner: ctr, target: target, alias: path.Base(cmp.Or(alias, name))})
	}
	return links, nil
}

// linked returns the container that has the further name OWNER/ALIAS, or nil.
func (x *containerIndex) linked(name string) *storedContainer {
	if owner, alias, ok := strings.Cut(name, "/"); ok && x.byName[owner] != nil {
		for _, l := range x.byName[owner].links {
			if l.alias == alias && !l.target.removed {
				return l.target
			}
		}
	}
	return nil
}

// names returns a container's own name and those from links, in order. Its own need not come first.
func (ctr *storedContainer) names() []string {
	names := []string{"/" + ctr.name}
	for _, l := range ctr.linkedBy {
		if !l.owner.removed {
			names = append(names, l.name())
		}
	}
	slices.Sort(names)
	return names
}

// listedLinks is HostConfig.Links in inspect, which goes on showing a target that has been removed.
func (ctr *storedContainer) listedLinks() []string {
	var listed []string
	for _, l := range ctr.links {
		listed = append(listed, "/"+l.target.name+":"+l.name())
	}
	return listed
}

// byFullID replaces the name in a mode container:NAME. One that is unknown stays, and fails at the start.
func byFullID[Mode ~string](x *containerIndex, mode Mode) Mode {
	if ref, shared := strings.CutPrefix(string(mode), "container:"); shared {
		if other, err := x.find(ref); err == nil {
			return Mode("container:" + other.id)
		}
	}
	return mode
}
