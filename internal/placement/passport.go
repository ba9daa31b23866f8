package placement

import (
	"slices"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stringid"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// issuePassport signs for a container that is about to be created on e. A replacement takes over its original's ID.
func (p *Placer) issuePassport(req *request, e *view.Engine) {
	key := passport.Key(p.config.Store.PassportKey())
	if key == "" {
		return
	}
	issued := passport.Passport{Sockets: req.sockets, HostAccess: req.hostAccess != "", Tied: req.tied}
	var borrowed []mount.Mount
	for other, writable := range p.finder.volumesFrom(req) {
		issued.Inherited = append(issued.Inherited, other.MovedVolumes()...)
		issued.Sockets = slices.Concat(issued.Sockets, other.Sockets())
		borrowed = append(borrowed, bindsLentBy(other, writable)...)
	}
	issued.Powers = req.spec.Powers(borrowed...)
	if req.replaces != nil {
		issued.Past = new(req.replaces.past)
		issued.Past.Serial = stringid.TruncateID(engine.RandomID()) // Each try makes another copy.
		if req.replacesTask() {
			issued.Past.Move = issued.Past.Serial
		}
		issued.Tied = req.replaces.passport.Tied
		req.spec.KeepHostname(issued.Past.ID)
	}
	req.spec.Labels[label.Passport] = key.Sign(issued, e.ID)
}

// bindsLentBy returns the binds that --volumes-from takes from a container, unless no create has asked for any.
func bindsLentBy(c *view.Container, writable bool) (lent []mount.Mount) {
	if c.Passport == nil || c.Passport.Powers == "" {
		return nil
	}
	for _, m := range gjson.Get(c.Summary, `Mounts.#(Type=="bind")#`).Array() {
		readOnly := !writable || !m.Get("RW").Bool()
		lent = append(lent, mount.Mount{Type: mount.TypeBind, Source: m.Get("Source").Str, ReadOnly: readOnly})
	}
	return lent
}
