package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/store"
)

const (
	// lookUpPatience is how long a registry has to say whether it has a tag.
	lookUpPatience = 5 * time.Second
	// lookUpPause is how long a registry's answer, its silence or a failed proof holds. Registries
	// limit how often they may be asked.
	lookUpPause = 5 * time.Minute
)

var errNotReleased = errors.New("it got that name directly on an engine, and its registry may mean another image by it")

// release is an image that a repository is said to have.
type release struct{ repository, id, fingerprint string }

func releaseOf(tag string, image identity) release {
	return release{Repository(tag), image.original, image.fingerprint}
}

// verdict is the outcome of an attempt to prove a release.
type verdict struct {
	proven bool
	at     time.Time
}

// vet fails if a tag that only engines have would give target one node's own image in place of a
// registry's. Whoever runs nginx means the registry's nginx, whatever some node calls so.
func (s *Service) vet(ctx context.Context, wanted name, image identity, target *engine.Engine) error {
	if !wanted.isTag {
		return nil
	}
	tag := wanted.text
	if needed, err := s.needsProof(ctx, tag, image, target); err != nil || !needed {
		return err
	}
	// Callers share one proof, which outlives them as a transfer does.
	key := releaseOf(tag, image)
	shared := s.transfers.DoChan(fmt.Sprint(key), func() (any, error) {
		last, _ := s.verdicts.Get(key)
		if !last.proven && time.Since(last.at) > lookUpPause {
			ctx, cancel := target.WhileHealthy(context.WithoutCancel(ctx))
			defer cancel()
			proven, err := s.prove(ctx, tag, image, target)
			if err := cmp.Or(err, context.Cause(ctx)); err != nil {
				return nil, err
			}
			last = verdict{proven, time.Now()}
			s.verdicts.Add(key, last)
		}
		if !last.proven {
			return nil, fmt.Errorf("%w: `docker pull %s` takes the registry's, and `docker tag %[2]s %[2]s` keeps this one", errNotReleased, tag)
		}
		return nil, nil
	})
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case result := <-shared:
		return result.Err
	}
}

// prove reports whether target can pull the very same image from a tag's repository: by a digest
// that nodes give it, or else by the tag's present one, since a load drops an image's digests.
func (s *Service) prove(ctx context.Context, tag string, image identity, target *engine.Engine) (bool, error) {
	s.catalog.keepID(s.publicID(image.original))
	digests := s.claimedDigests(image, map[string]bool{Repository(tag): true})
	if present, err := lookUp(ctx, tag, target); err == nil && !slices.Contains(digests, present) {
		digests = append(digests, present)
	}
	pulled := s.repull(ctx, digests, image, target)
	if pulled == nil || pulled.Fingerprint != image.fingerprint {
		return false, nil
	}
	s.verdicts.Add(releaseOf(tag, identityOf(pulled)), verdict{proven: true})
	// In the containerd store, the ID of a pulled image is its registry's digest.
	if pulled.ID == image.original || slices.Contains(pulled.Digests, Repository(tag)+"@"+image.original) {
		return true, nil
	}
	// Nothing else joins the two stores' IDs for one image, so target has to describe both.
	image = image.byDigestOnly()
	before := target.Images()
	copied, err := s.copyFromAny(ctx, image, s.sourcesOf(image), target)
	if err != nil {
		return false, err
	}
	discard(ctx, target, copied.ID, before) // the pulled one serves from now on
	return copied.Fingerprint == pulled.Fingerprint, nil
}

// needsProof reports whether an image must be shown to be its registry's before target gets it under a tag.
func (s *Service) needsProof(ctx context.Context, tag string, image identity, target *engine.Engine) (bool, error) {
	if !image.unrecorded || slices.ContainsFunc(platformsHeld(target, tag), func(own *engine.Image) bool { return s.catalog.is(own, image) }) {
		return false, nil
	}
	for _, id := range append(s.catalog.copyIDs(image), image.original) {
		if last, _ := s.verdicts.Get(release{Repository(tag), id, image.fingerprint}); last.proven {
			return false, nil
		}
	}
	return s.registryMayHave(ctx, tag, target)
}

// registryMayHave asks a tag's registry through e. A registry that is out of reach counts as
// lacking the tag, so that a cluster without one can share its images.
func (s *Service) registryMayHave(ctx context.Context, tag string, e *engine.Engine) (bool, error) {
	named, err := reference.ParseNormalizedNamed(tag)
	if err != nil {
		return false, err
	}
	registry := reference.Domain(named)
	ofTag, ofRegistry := nodeTag{e.ID, tag}, nodeTag{e.ID, registry + "/"}
	if last, known := s.lookUps.Get(ofTag); known && time.Since(last.at) < lookUpPause {
		return last.found, nil
	}
	if silence, known := s.lookUps.Get(ofRegistry); known && time.Since(silence.at) < lookUpPause {
		return false, nil
	}
	_, err = lookUp(ctx, tag, e)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case errors.Is(err, errSilent):
		s.lookUps.Add(ofRegistry, lookUpResult{at: time.Now()})
		return false, nil
	case err != nil && !engine.Refused(err):
		return false, err
	}
	// Docker Hub asks for credentials for every name that it lacks too, and so for every local one.
	found := err == nil || errdefs.IsResourceExhausted(err) || registry != "docker.io" && wantsCredentials(err)
	s.lookUps.Add(ofTag, lookUpResult{found, time.Now()})
	return found, nil
}

type lookUpResult struct {
	found bool
	at    time.Time
}

var errSilent = errors.New("the registry does not answer")

// lookUp returns a tag's repository with the digest that the tag has there, as e finds it without credentials.
func lookUp(ctx context.Context, tag string, e *engine.Engine) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpPatience, errSilent)
	defer cancel()
	answer, err := e.FetchObject(ctx, engine.Call{Path: "/distribution/" + tag + "/json"})
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return Repository(tag) + "@" + answer.Get("Descriptor.digest").Str, nil
}

func wantsCredentials(err error) bool {
	return errdefs.IsUnauthorized(err) || errdefs.IsPermissionDenied(err) || strings.Contains(err.Error(), "no basic auth credentials")
}

// VetForMoves fails if the image that e would run could not follow its container to another node.
// By then the image goes by its ID, and the tag can no longer be vetted.
func (c *Choice) VetForMoves(ctx context.Context, e *engine.Engine) error {
	image := c.runnableOn(e)
	if image == nil || !image.unrecorded || !c.HeldBy(e) { // Provide vets it for a node that lacks it
		return nil
	}
	others := slices.DeleteFunc(c.service.engines.Working(), func(other *engine.Engine) bool { return c.HeldBy(other) || !runs(other, image.platform) })
	var err error
	for _, other := range others[:min(len(others), maxSources)] {
		if err = c.service.vet(ctx, c.name, image.identity, other); errors.Is(err, errNotReleased) {
			return fault.Conflict("image %s cannot follow a container to another node: %v", c.name.text, err)
		} else if !errors.Is(err, engine.ErrUnreachable) {
			break
		}
	}
	if err != nil && !errors.Is(err, engine.ErrUnreachable) {
		return fault.Unavailable("check image %s for another node: %v", c.name.text, err)
	}
	return nil
}

// askedByID returns an image as it is to be brought for a client that has named its ID. Unless a
// record has its fingerprint, that is a node's word, and could be the fingerprint of any image.
func (s *Service) askedByID(image identity) identity {
	describes := func(recorded store.TaggedImage) bool {
		return recorded.Fingerprint == image.fingerprint &&
			(recorded.ID == image.original || recorded.Digest == image.original || slices.Contains(recorded.Copies, image.original))
	}
	if !image.unrecorded || slices.ContainsFunc(s.store.TagsOf(image.original), func(record store.Tag) bool { return slices.ContainsFunc(record.Images, describes) }) {
		return image
	}
	return image.byDigestOnly()
}
