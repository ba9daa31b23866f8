package images

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// pullPatience is how long a pull that no client watches may report nothing.
const pullPatience = time.Minute

// repull has target fetch the very same image by a digest, without credentials, and returns
// its copy. That cannot be left to the client: Compose does not pull an image that it
// has been shown, and a container that is rescheduled has no client.
func (s *Service) repull(ctx context.Context, wanted name, image identity, target *engine.Engine) *engine.Image {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stalled := time.AfterFunc(pullPatience, func() { giveUp(fmt.Errorf("nothing moved for %s", pullPatience)) })
	defer stalled.Stop()
	moved := func(string) error {
		stalled.Reset(pullPatience)
		return nil
	}
	for _, digest := range s.registryDigests(wanted, image) {
		query := url.Values{"fromImage": {digest}, "platform": {image.platform.String()}}
		err := s.pullOn(ctx, target, engine.Call{Method: http.MethodPost, Path: "/images/create", Query: query}, digest, moved)
		if err == nil {
			if pulled := s.copyOn(target, image); pulled != nil {
				return pulled
			}
			err = errors.New("the registry has another image by that digest")
		}
		s.log.WithError(err).Warnf("Cannot copy %s to node %s, nor pull it there", digest, target.Name())
	}
	return nil
}

// registryDigests returns a few digests by which an image may be pulled. A node can claim any,
// so they are kept to the repositories that clients have named.
func (s *Service) registryDigests(wanted name, image identity) []string {
	if wanted.isDigest() {
		return []string{wanted.text}
	}
	named := map[string]bool{}
	for _, record := range s.store.TagsOf(image.fingerprint) {
		for _, recorded := range record.Images {
			if recorded.InRegistry && recorded.Fingerprint == image.fingerprint {
				named[Repository(record.Name)] = true
			}
		}
	}
	// The containerd store makes up digests for a copy that it loads, so the original's go first.
	var claimed []string
	for _, held := range s.sourcesOf(image) {
		claimed = append(claimed, held.Digests...)
	}
	var digests []string
	for _, digest := range claimed {
		if named[Repository(digest)] && !slices.Contains(digests, digest) {
			digests = append(digests, digest)
		}
	}
	return digests[:min(len(digests), maxSources)]
}
