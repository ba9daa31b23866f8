package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	// pullRetries is how many more nodes are given a pull after one has had no space for it.
	pullRetries = 2
	// pullStallTimeout is how long a pull that no client watches may report no progress.
	pullStallTimeout = time.Minute
	// maxMisses bounds how many missed images are remembered.
	maxMisses = 1024
)

// Puller has nodes pull images from registries, and records what they got.
type Puller struct {
	common
	writer *Writer
	// misses has the ID of the node on which a create last missed an image. The client's pull then goes there.
	misses *lru.Cache[miss, string]
}

// miss is an image that a create needed on a node of some platform, and that the cluster did not have.
type miss struct {
	name     string
	platform engine.Platform
}

func missOn(e *view.Engine, name string) miss { return miss{name, e.Status().Platforms[0]} }

// missingOn notes that a create has missed an image on e, and returns the error for its client.
func (p *Puller) missingOn(m *catalog.Meaning, e *view.Engine) error {
	p.misses.Add(missOn(e, m.Name), e.ID)
	if len(m.Available) == 0 || m.RunsOn(e) {
		return m.Missing()
	}
	return fault.NotFound("No such image: %s for %s, which node %s needs; the cluster has it for %s",
		m.Name, e.Status().Platforms[0], e.Name(), m.Available[0].Held.Platform)
}

// Pull runs a client's pull of ref on one node. Builder is the node on which that client builds.
//
// A pull does not say which create it follows. So if creates have missed the image on nodes of several platforms,
// Pull fetches it for each of them.
func (p *Puller) Pull(
	ctx context.Context, call engine.Call, ref string, builder *view.Engine, progress Progress,
) error {
	parsed, err := catalog.ParseRef(ref)
	if err != nil {
		return err
	}
	platform, err := engine.ParsePlatform(call.Query.Get("platform"))
	if err != nil {
		return err
	}
	missedOn := slices.DeleteFunc(p.engines.Working(), func(e *view.Engine) bool {
		nodeID, _ := p.misses.Peek(missOn(e, parsed.Name))
		return nodeID != e.ID
	})
	node := p.bestNode(parsed.Name, platform, builder, missedOn)
	for retries := 0; ; retries++ {
		err = p.pullOn(ctx, node, call, ref, progress)
		// A node whose disk was too full for the pull is still healthy, but has stopped taking work.
		if err == nil || node.TakesWork() || !node.Healthy() || retries == pullRetries {
			break
		}
		if node = p.bestNode(parsed.Name, platform, builder, missedOn); !node.TakesWork() {
			break
		}
	}
	if err != nil || platform != (engine.Platform{}) {
		return err
	}
	for _, e := range missedOn {
		if e.Status().Platforms[0] != node.Status().Platforms[0] && p.pullOn(ctx, e, call, ref, discardProgress) != nil {
			p.misses.Remove(missOn(e, parsed.Name)) // the create that needs it will say what is missing
		}
	}
	return nil
}

// bestNode returns the node that is to download an image. Equal pulls go to the same node, whose engine then
// downloads only once. Other things being equal it is the builder, where the client's builds will find the image.
func (p *Puller) bestNode(
	name string, platform engine.Platform, builder *view.Engine, missedOn []*view.Engine,
) *view.Engine {
	merit := func(e *view.Engine) int {
		status := e.Status()
		return catalog.Rank(
			runs(e, platform),
			!status.Trouble.PassedOver,
			status.Health == 100,
			slices.Contains(missedOn, e),
			status.Platforms[0] == builder.Status().Platforms[0],
			catalog.HeldBy(e, name) != nil, // it probably has most of the layers
			e == builder,
		)
	}
	return slices.MaxFunc(append(p.engines.Working(), builder), func(a, b *view.Engine) int { return merit(a) - merit(b) })
}

// runs reports whether e can run images of a platform.
func runs(e *view.Engine, image engine.Platform) bool {
	return slices.ContainsFunc(e.Status().Platforms, func(p engine.Platform) bool { return p.Runs(image) })
}

// PullEverywhere pulls ref on every healthy node, with one line of progress for each, as Classic Swarm did.
func (p *Puller) PullEverywhere(ctx context.Context, call engine.Call, ref string, progress Progress) error {
	engines := p.engines.Healthy()
	if len(engines) == 0 {
		return view.ErrNoneHealthy
	}
	progress = serialized(progress)
	return fanout.Each(engines, view.Concurrency, func(e *view.Engine) error {
		if err := progress(nodeStatus(e, "Pulling %s...", ref)); err != nil {
			return err
		}
		outcome := "downloaded"
		err := p.pullOn(ctx, e, call, ref, discardProgress)
		if err != nil {
			outcome = err.Error()
			err = fmt.Errorf("%s: %s", e.Name(), outcome)
		}
		return cmp.Or(progress(nodeStatus(e, "Pulling %s... : %s", ref, outcome)), err)
	})
}

// pullOn runs a pull of ref on e, and records the tags and digests that it fetched.
func (p *Puller) pullOn(ctx context.Context, e *view.Engine, call engine.Call, ref string, progress Progress) error {
	pulled := reportedTags(tagsAmong(ref))
	if err := p.store.Raft.Writable(); err != nil && len(pulled) > 0 {
		return err
	}
	announced := pulled
	repository, everyTag := wholeRepository(ref)
	if everyTag {
		announced, pulled = []string{anyTag}, nil
	}
	defer p.tagger.beginWrite(e, announced...)()

	digests := map[string]string{} // by tag
	err := follow(ctx, e, call, func(message string) error {
		status := gjson.Get(message, "status").Str
		if everyTag && strings.HasPrefix(status, "Pulling from ") {
			if err := pulled.add(e, Join(repository, gjson.Get(message, "id").Str)); err != nil {
				return err
			}
		}
		if digest, ok := strings.CutPrefix(status, "Digest: "); ok && len(pulled) > 0 {
			tag := pulled[len(pulled)-1]
			digests[tag] = Repository(tag) + "@" + digest
		}
		return progress(message)
	})
	if err != nil {
		return err
	}
	if err := p.writer.record(ctx, e, Registry, pulled, digests); err != nil {
		return err
	}
	if parsed, err := catalog.ParseRef(ref); err == nil {
		p.misses.Remove(missOn(e, parsed.Name))
		if catalog.IsDigest(parsed.Name) {
			digests[parsed.Name] = parsed.Name
		}
	}
	for name, digest := range digests {
		p.writer.recordDigest(context.WithoutCancel(ctx), digest, catalog.AllHeldBy(e, name))
	}
	return nil
}

// pullCall returns the call that pulls ref for a platform, or for the node's own if that is zero.
func pullCall(ref string, platform engine.Platform) engine.Call {
	query := url.Values{"fromImage": {ref}}
	if platform != (engine.Platform{}) {
		query.Set("platform", platform.String())
	}
	return engine.Call{Method: http.MethodPost, Path: "/images/create", Query: query}
}

// pullByDigest has target pull an image that could not be copied to it, by a digest and without credentials. It
// returns target's copy, or nil. This cannot be left to the client: Compose does not pull an image that it has seen
// listed, and a rescheduled container has no client.
func (p *Puller) pullByDigest(
	ctx context.Context, name string, image catalog.Identity, target *view.Engine,
) *view.Image {
	ctx, moved, stop := withStallTimeout(ctx, pullStallTimeout)
	defer stop()
	for _, digest := range p.digestsOf(name, image) {
		err := p.pullOn(ctx, target, pullCall(digest, image.Platform), digest, func(string) error {
			moved()
			return nil
		})
		if err == nil {
			if pulled := p.catalog.Index.CopyOn(target, image); pulled != nil {
				return pulled
			}
			err = errors.New("the registry has another image by that digest")
		}
		p.log.WithError(err).Warnf("Cannot copy %s to node %s, nor pull it there", digest, target.Name())
	}
	return nil
}

// digestsOf returns a few digests by which an image may be pulled. A node can report any digest it likes, so only
// those in repositories that clients have pulled from or pushed to are used.
func (p *Puller) digestsOf(name string, image catalog.Identity) (digests []string) {
	if catalog.IsDigest(name) {
		return []string{name}
	}
	trusted := map[string]bool{}
	for name, recorded := range p.catalog.Records.Containing(image.Fingerprint) {
		if recorded.InRegistry && recorded.Fingerprint == image.Fingerprint {
			trusted[Repository(name)] = true
		}
	}
	// The order of the sources puts the original's digests before those that the containerd store has made up
	// for a loaded copy.
	for _, held := range p.catalog.Index.SourcesOf(image) {
		for _, digest := range held.Digests {
			if trusted[Repository(digest)] && !slices.Contains(digests, digest) {
				digests = append(digests, digest)
			}
		}
	}
	return digests[:min(len(digests), maxSources)]
}
