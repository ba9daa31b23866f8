package images

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/docker/docker/pkg/jsonmessage"
	"golang.org/x/sync/singleflight"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ErrNotCopied marks the failure to bring an image to a node.
var ErrNotCopied = errors.New("the image could not be copied")

// Provider chooses the image for a request, and gets it to the node that needs it.
type Provider struct {
	common
	copier    *copier
	puller    *Puller
	transfers singleflight.Group
}

// Choice is the image that was chosen for a reference. It can be provided to any node that can run it.
type Choice struct {
	*catalog.Meaning
	provider *Provider
}

// Choose resolves a tag, a digest, an ID or the beginning of an ID. It is not an error if no node has the image.
// A request that is going to use the image should choose it through a [Keeper].
func (p *Provider) Choose(ref string) (*Choice, error) {
	m, err := p.catalog.Resolve(ref)
	if err != nil {
		return nil, err
	}
	return &Choice{m, p}, nil
}

// ChooseByKey chooses the image with a key, and also returns the ID that clients see for it. It fails if no
// healthy node has the image. See [catalog.Catalog.Key].
func (p *Provider) ChooseByKey(key string) (choice *Choice, id string, err error) {
	m, err := p.catalog.ResolveKey(key)
	if err != nil {
		return nil, "", err
	}
	return &Choice{m, p}, m.Name, nil
}

// Provide makes sure that e has the chosen image. If e has it under the chosen name, localID is empty. Otherwise
// the caller must refer to the image by localID on that node.
func (c *Choice) Provide(ctx context.Context, e *view.Engine) (localID string, err error) {
	return c.provider.provide(ctx, c.Meaning, e, ifStale)
}

func (p *Provider) provide(ctx context.Context, m *catalog.Meaning, e *view.Engine, when overwrite) (string, error) {
	if err := m.Dispute(p.tagger.mayBeWriting); err != nil || m.SatisfiedOn(e) {
		return "", err
	}
	// Somebody may have made the tag on the node a moment ago, and then it must not be overwritten.
	if err := e.Mirror.RefreshImages(ctx); err != nil || m.SatisfiedOn(e) {
		return "", err
	}
	image := m.BestFor(e)
	if image == nil {
		return "", p.puller.missingOn(m, e)
	}
	held, err := p.bring(ctx, m.Name, image.Identity, e, false)
	if err != nil {
		return "", err
	}
	if m.IsTag {
		if _, err := p.tagger.correct(ctx, held, m.Name, when); err != nil || m.SatisfiedOn(e) {
			return "", err
		}
	}
	return held.ID, nil
}

// bring returns target's copy of an image that was asked for by name. If target has none, bring copies the image
// there, or failing that has target pull it. If exact is set, only a copy with the original's ID will do.
//
// Callers that want the same thing share one transfer. It goes on after they have given up, because the next
// caller will want the image too.
func (p *Provider) bring(
	ctx context.Context, name string, image catalog.Identity, target *view.Engine, exact bool,
) (*view.Image, error) {
	if catalog.IsID(name) {
		image = p.catalog.Records.AskedByID(image)
	}
	index := p.catalog.Index
	unsuitable := func(held *view.Image) bool { return held == nil || exact && held.ID != image.Original }
	shared := p.transfers.DoChan(fmt.Sprint(transferOf(image, target), image.RequiredDigest, exact), func() (any, error) {
		if held := index.CopyOn(target, image); !unsuitable(held) {
			return held, nil
		}
		index.MarkSource(p.catalog.PublicID(image.Original))
		ctx, cancel := target.WhileHealthy(context.WithoutCancel(ctx))
		defer cancel()
		held, err := p.copier.copy(ctx, image, slices.DeleteFunc(index.SourcesOf(image), unsuitable), target)
		if err != nil && ctx.Err() == nil {
			if pulled := p.puller.pullByDigest(ctx, name, image, target); pulled != nil {
				held, err = pulled, nil
			}
		}
		if err == nil && unsuitable(held) {
			err = errors.New("its image store cannot hold all of it")
		}
		return held, err
	})
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-shared:
		if result.Err != nil {
			err := fault.Unavailable("copy image %s to node %s: %v", name, target.Name(), result.Err)
			return nil, fault.Also(err, ErrNotCopied)
		}
		held, _ := result.Val.(*view.Image)
		return held, nil
	}
}

// GotOtherImage reports whether a new container has got a different image from the chosen one. That can happen
// because a tag can be moved on the node at any moment before the engine makes the container.
func (c *Choice) GotOtherImage(ctx context.Context, made *view.Container) bool {
	right := func() bool { return slices.ContainsFunc(catalog.AllHeldBy(made.Engine, made.ImageID), c.Includes) }
	if right() {
		return false
	}
	_ = made.Engine.Mirror.RefreshImages(ctx) // if this fails, the mirror is still the best that we know
	return !right()
}

// MissingOn returns the error for a create that would go to e, if only the image were available for it. Clients
// answer a 404 with a pull, and that pull is then sent to e.
func (c *Choice) MissingOn(e *view.Engine) error { return c.provider.puller.missingOn(c.Meaning, e) }

// PullOn has e pull the chosen name while no client watches, and then chooses again. Auth is the value of an
// X-Registry-Auth header, or empty.
func (c *Choice) PullOn(ctx context.Context, e *view.Engine, auth string) error {
	call := pullCall(c.Name, c.Platform)
	call.Header = http.Header{"X-Registry-Auth": {auth}}
	if err := c.provider.puller.pullOn(ctx, e, call, c.Name, discardProgress); err != nil {
		return err
	}
	pulled := c.provider.catalog.ResolveRef(c.Ref)
	pulled.For(c.Platform)
	c.Meaning = pulled
	return nil
}

// MakeBackupCopy copies the image with a key to the first of the engines that can run it, so that the image survives
// the loss of the node that it is on.
func (p *Provider) MakeBackupCopy(ctx context.Context, key string, engines []*view.Engine) error {
	m, err := p.catalog.ResolveKey(key)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(engines, m.RunsOn)
	if i < 0 {
		return errors.New("no other node can run its platform")
	}
	held, err := p.bring(ctx, m.Name, m.Images[0], engines[i], false)
	if err != nil {
		return err
	}
	return p.retainer.preserve(ctx, held, false) // without a tag, the next prune would remove the copy
}

// Keeper fixes what names mean for one request, however long the request waits and wherever the tags move
// meanwhile. Its images count as being in use until Release. It is not safe for concurrent use.
type Keeper struct {
	provider *Provider
	pinned   map[string]*catalog.Meaning // by reference
}

// NewKeeper returns a Keeper that has no images yet.
func (p *Provider) NewKeeper() *Keeper {
	return &Keeper{provider: p, pinned: map[string]*catalog.Meaning{}}
}

// Choose is like [Provider.Choose], but every call for one ref gives the images that the first call found. It
// refuses a tag on which the nodes disagree.
func (k *Keeper) Choose(ref string) (*Choice, error) {
	p, earlier := k.provider, k.pinned[ref]
	if earlier != nil {
		if m := earlier.Located(); len(m.Available) > 0 {
			return &Choice{m, p}, nil
		}
	}
	choice, err := p.Choose(ref)
	if err == nil {
		err = choice.Dispute(p.tagger.mayBeWriting)
	}
	switch {
	case err != nil:
		return nil, err
	case len(choice.Available) == 0:
		return choice, nil
	case earlier != nil && !earlier.Includes(choice.Available[0].Held):
		return nil, fault.Conflict("the image that %s meant when this request arrived is on no healthy node any more: "+
			"send the request again to use the present one", ref)
	}
	choice.Disputed = false // it has been checked, and what nodes do later does not change this request's image
	if pinned := p.retainer.pin(choice.Meaning); pinned != nil {
		p.retainer.unpin(earlier)
		k.pinned[ref] = pinned
	}
	return choice, nil
}

// Release ends the request's use of its images.
func (k *Keeper) Release() {
	for _, pinned := range k.pinned {
		k.provider.retainer.unpin(pinned)
	}
}

const (
	concurrentWarms  = 16
	progressInterval = 200 * time.Millisecond
)

// Warm puts an image on engines, with one line of progress for each. It skips the engines that are unhealthy or
// cannot run the image.
func (p *Provider) Warm(ctx context.Context, ref string, engines []*view.Engine, progress Progress) error {
	keeper := p.NewKeeper()
	defer keeper.Release()
	choice, err := keeper.Choose(ref)
	if err != nil {
		return err
	}
	if len(choice.Available) == 0 {
		return choice.Missing()
	}
	progress = serialized(progress)
	return fanout.Each(engines, concurrentWarms, func(e *view.Engine) error {
		image := choice.BestFor(e) // asked only once, since a node's platforms can change
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !e.Healthy():
			return progress(nodeStatus(e, "Skipped: the node is not healthy"))
		case choice.SatisfiedOn(e):
			return progress(nodeStatus(e, "Already there"))
		case image == nil:
			platform := e.Status().Platforms[0]
			return progress(nodeStatus(e, "Skipped: no image for %[1]s (docker pull --platform %[1]s)", platform))
		}
		if err := choice.provideWithProgress(ctx, e, image.Identity, progress); err != nil {
			_ = progress(nodeStatus(e, "Failed")) // the cause follows, unless the client has gone
			return fmt.Errorf("%s: %w", e.Name(), err)
		}
		return progress(nodeStatus(e, "Copied"))
	})
}

func (c *Choice) provideWithProgress(
	ctx context.Context, e *view.Engine, image catalog.Identity, progress Progress,
) (err error) {
	if err := progress(nodeStatus(e, "Waiting")); err != nil {
		return err
	}
	running, done := context.WithCancel(context.Background()) // ends only when Provide has returned
	go func() {
		defer done()
		_, err = c.Provide(ctx, e)
	}()
	for pace.Pause(running, progressInterval) {
		if copied := c.provider.copier.progress(image, e); copied != nil {
			// This fails only if the client has gone, which ends ctx and with it Provide.
			_ = progress(rawjson.Encode(jsonmessage.JSONMessage{ID: e.Name(), Status: "Copying", Progress: copied}))
		}
	}
	return err
}
