package view

import (
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Sockets returns the sockets to the cluster that a manager has given the container.
func (c *Container) Sockets() []passport.Socket {
	if c.Passport == nil {
		return nil
	}
	return c.Passport.Sockets
}

// HasHostAccess reports whether the container may have a hold on its host. Only a manager's word rules that out.
func (c *Container) HasHostAccess() bool { return c.Passport == nil || c.Passport.HostAccess }

// HasSocketFor reports whether the container's bind of source is one of its sockets, and so no file of its host.
func (c *Container) HasSocketFor(source string) bool {
	return slices.ContainsFunc(c.Sockets(), func(socket passport.Socket) bool { return socket.Asked == source })
}

// restoreSockets shows, in one of the container's documents, the paths that its sockets were asked for by. A socket's
// own path has a random name, and so occurs nowhere else.
func (c *Container) restoreSockets(document string) string {
	unquoted := func(path string) string { return strings.Trim(rawjson.Encode(path), `"`) }
	for _, socket := range c.Sockets() {
		document = strings.ReplaceAll(document, unquoted(socket.Path), unquoted(socket.Asked))
	}
	return document
}
