package images

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	concurrentUpdates = 4
	// retryDelay is how long an image that failed to reach a builder is not tried again. Without the delay, every
	// build would wait for the same failure.
	retryDelay = 5 * time.Minute
	// maxFailures bounds how many such failures are remembered.
	maxFailures = 1024
)

// BaseImages makes a Dockerfile's FROM mean on a builder what it means in the cluster.
type BaseImages struct {
	common
	provider *Provider
	failedAt *lru.Cache[transferKey, time.Time] // when an image last failed to reach a builder
}

// Prepare brings e's tags up to date before a build. We cannot tell beforehand which images the build will
// name, so e gets every tag that it could not pull, and its stale tags are corrected or removed.
//
// It fails only if e is left with a stale tag. An image that cannot be copied may well not be needed, so that
// failure is only logged.
func (b *BaseImages) Prepare(ctx context.Context, e *view.Engine) error {
	return fanout.Each(b.outdatedOn(e), concurrentUpdates, func(tag string) error {
		if !pace.Until(ctx, writePollInterval, func() bool { return !b.tagger.isWriting(e, anyTag) }) {
			return context.Cause(ctx)
		}
		b.update(ctx, e, tag)
		if b.tagger.isWriting(e, tag) { // that write is about to make e's tag the current one
			return nil
		}
		return b.retainer.removeStaleTag(ctx, e, tag)
	})
}

// outdatedOn returns the tags that are stale or incomplete on e, and those that e lacks and could not pull.
func (b *BaseImages) outdatedOn(e *view.Engine) (outdated []string) {
	has := map[string]bool{}
	for _, held := range e.Mirror.Images() {
		for _, tag := range held.Tags {
			has[tag] = true
			m := b.catalog.ResolveTag(tag)
			if !slices.Contains(outdated, tag) && (!m.Includes(held) || len(b.missingPlatforms(m, e)) > 0) {
				outdated = append(outdated, tag)
			}
		}
	}
	for _, image := range b.catalog.Entries() {
		for _, tag := range image.Tags {
			if !has[tag] && !b.catalog.ResolveTag(tag).InRegistry() {
				has[tag], outdated = true, append(outdated, tag)
			}
		}
	}
	return outdated
}

// update gives a builder the image that a tag means, unless that has failed recently.
func (b *BaseImages) update(ctx context.Context, e *view.Engine, tag string) {
	m := b.catalog.ResolveTag(tag)
	image := m.BestFor(e)
	if image == nil || m.Disputed {
		return
	}
	key := transferOf(image.Identity, e)
	if at, _ := b.failedAt.Get(key); time.Since(at) < retryDelay && b.catalog.Index.CopyOn(e, image.Identity) == nil {
		return
	}
	if err := b.provideAllPlatforms(ctx, m, e); err != nil && ctx.Err() == nil {
		b.failedAt.Add(key, time.Now())
		b.log.WithError(err).Warnf("Builds on %s will not find image %s", e.Name(), tag)
	}
}

// provideAllPlatforms gives e a tag, with every platform that a build there may ask for.
func (b *BaseImages) provideAllPlatforms(ctx context.Context, m *catalog.Meaning, e *view.Engine) error {
	for _, image := range b.missingPlatforms(m, e) {
		held, err := b.provider.bring(ctx, m.Name, image.Identity, e, true)
		if err == nil {
			_, err = b.tagger.correct(ctx, held, m.Name, always)
		}
		if err != nil {
			return err
		}
	}
	_, err := b.provider.provide(ctx, m, e, always)
	return err
}

// missingPlatforms returns the platforms of a locally built OCI index that e could hold under its tag, but lacks.
func (b *BaseImages) missingPlatforms(m *catalog.Meaning, e *view.Engine) []catalog.Candidate {
	own := m.BestFor(e)
	if own == nil || len(m.Available) == 1 || !e.Status().ContainerdStore || m.InRegistry() {
		return nil
	}
	tagged := catalog.AllHeldBy(e, m.Name)
	return slices.DeleteFunc(slices.Clone(m.Available), func(image catalog.Candidate) bool {
		isCopy := func(held *view.Image) bool { return b.catalog.Index.Is(held, image.Identity) }
		return image.Original != own.Original || slices.ContainsFunc(tagged, isCopy)
	})
}

// Lacking has the tags that a build must not start from, each with the reason. Such a tag is disputed, or means an
// image that is neither on the builder nor in a registry. The builder would pull an unrelated image of that name.
type Lacking map[string]error

// Check returns the reason for the first of refs that is such a tag, or nil.
func (l Lacking) Check(refs ...string) error {
	for _, tag := range tagsAmong(refs...) {
		if err := l[tag]; err != nil {
			return err
		}
	}
	return nil
}

// LackingOn returns the tags that are still wrong or missing on e after it has been prepared.
func (b *BaseImages) LackingOn(e *view.Engine) Lacking {
	tags, usable := b.catalog.Tags(), map[string]bool{}
	for _, held := range e.Mirror.Images() {
		for _, tag := range held.Tags {
			m := b.catalog.ResolveTag(tag)
			right := m.Includes(held) || m.Disputed && b.catalog.Records.IsCurrent(held, tag)
			usable[tag] = usable[tag] || b.tagger.isWriting(e, tag) || right && m.Dispute(b.tagger.mayBeWriting) == nil
		}
	}
	lacking := Lacking{}
	for _, tag := range slices.DeleteFunc(tags, func(tag string) bool { return usable[tag] }) {
		m := b.catalog.ResolveTag(tag)
		if err := cmp.Or(m.Dispute(b.tagger.mayBeWriting), m.Missing()); !errdefs.IsNotFound(err) {
			lacking[tag] = err
		} else if len(m.Available) > 0 && !m.InRegistry() {
			lacking[tag] = fault.Unavailable("image %s could not be brought to node %s, where this build runs: "+
				"`shoal image warm %[1]s` says why", tag, e.Name())
		}
	}
	return lacking
}
