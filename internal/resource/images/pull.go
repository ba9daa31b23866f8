package images

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// pullRetries is how many more nodes are given a pull after one has had no space for it.
const pullRetries = 2

// want is an image that a create has missed on a node of some platform.
type want struct {
	name     string
	platform engine.Platform
}

// Pull runs a client's pull of ref on one node. Usual is the client's builder.
//
// A pull does not say which create it follows. So if creates have missed the image on nodes of
// other platforms too, it also fetches those.
func (s *Service) Pull(ctx context.Context, call engine.Call, ref string, usual *engine.Engine, progress Progress) error {
	parsed, err := parseName(ref)
	if err != nil {
		return err
	}
	platform, err := engine.ParsePlatform(call.Query.Get("platform"))
	if err != nil {
		return err
	}
	wantedOn := slices.DeleteFunc(s.engines.Working(), func(e *engine.Engine) bool {
		nodeID, _ := s.wanted.Peek(want{parsed.text, e.Status().Platforms[0]})
		return nodeID != e.ID
	})
	puller := s.puller(parsed, platform, usual, wantedOn)
	err = s.pullOn(ctx, puller, call, ref, progress)
	for range pullRetries { // a node whose disk has failed the pull is passed over by now
		if err == nil || puller.TakesWork() || !puller.Healthy() {
			break
		}
		if puller = s.puller(parsed, platform, usual, wantedOn); !puller.TakesWork() {
			break
		}
		err = s.pullOn(ctx, puller, call, ref, progress)
	}
	if err != nil || platform != (engine.Platform{}) {
		return err
	}
	for _, e := range wantedOn {
		if e.Status().Platforms[0] != puller.Status().Platforms[0] && s.pullOn(ctx, e, call, ref, unwatched) != nil {
			s.wanted.Remove(want{parsed.text, e.Status().Platforms[0]}) // its create will say what is missing
		}
	}
	return nil
}

// puller returns the node that is to download an image. Equal pulls go to the
// same node, whose engine then downloads once. If nothing speaks for another, it
// is usual, where the client's builds will find the image.
func (s *Service) puller(n name, platform engine.Platform, usual *engine.Engine, wantedOn []*engine.Engine) *engine.Engine {
	merits := func(e *engine.Engine) []bool {
		status := e.Status()
		return []bool{
			runs(e, platform),
			!status.Trouble.PassedOver,
			status.Health == 100,
			slices.Contains(wantedOn, e),
			status.Platforms[0] == usual.Status().Platforms[0],
			heldBy(e, n.text) != nil, // it has most of the layers
			e == usual,
		}
	}
	return slices.MaxFunc(append(s.engines.Working(), usual), func(a, b *engine.Engine) int {
		return slices.CompareFunc(merits(a), merits(b), compareBool)
	})
}

func runs(e *engine.Engine, image engine.Platform) bool {
	return slices.ContainsFunc(e.Status().Platforms, func(p engine.Platform) bool { return p.Runs(image) })
}

// pullOn runs a pull of ref on e, and records what it fetched.
func (s *Service) pullOn(ctx context.Context, e *engine.Engine, call engine.Call, ref string, progress Progress) error {
	repository, everyTag := wholeRepository(ref)
	pulled := toldTags(tagsAmong([]string{ref}))
	if err := s.store.Writable(); err != nil && len(pulled) > 0 {
		return err
	}
	var write *Write
	if everyTag {
		write, pulled = s.beginBlindWrite(e), nil
	} else {
		write = s.beginWrite(e, ref)
	}
	defer write.End()

	digests := map[string]string{} // by tag
	err := follow(ctx, e, call, func(message string) error {
		status := gjson.Get(message, "status").Str
		if everyTag && strings.HasPrefix(status, "Pulling from ") {
			if err := pulled.add(e, Join(repository, gjson.Get(message, "id").Str)); err != nil {
				return err
			}
		}
		if digest, told := strings.CutPrefix(status, "Digest: "); told && len(pulled) > 0 {
			tag := pulled[len(pulled)-1]
			digests[tag] = Repository(tag) + "@" + digest
		}
		return progress(message)
	})
	if err != nil {
		return err
	}
	if err := write.record(ctx, Registry, pulled, digests); err != nil {
		return err
	}
	if parsed, err := parseName(ref); err == nil {
		s.wanted.Remove(want{parsed.text, e.Status().Platforms[0]})
		if parsed.isDigest() {
			digests[parsed.text] = parsed.text
		}
	}
	for name, digest := range digests {
		s.recordDigest(context.WithoutCancel(ctx), digest, platformsHeld(e, name))
	}
	return nil
}

// PullOn has e pull the chosen image without a client watching, and chooses
// again. Auth is an X-Registry-Auth header, or empty.
func (c *Choice) PullOn(ctx context.Context, e *engine.Engine, auth string) error {
	call := engine.Call{
		Method: http.MethodPost,
		Path:   "/images/create",
		Query:  url.Values{"fromImage": {c.name.text}},
		Header: http.Header{"X-Registry-Auth": {auth}},
	}
	if c.platform != (engine.Platform{}) {
		call.Query.Set("platform", c.platform.String())
	}
	if err := c.service.pullOn(ctx, e, call, c.name.text, unwatched); err != nil {
		return err
	}
	pulled := c.service.choose(c.name)
	pulled.For(c.platform)
	*c = *pulled
	return nil
}

func unwatched(string) error { return nil }

// PullEverywhere pulls ref on every healthy node, with one line of progress for
// each, as Classic Swarm did.
func (s *Service) PullEverywhere(ctx context.Context, call engine.Call, ref string, progress Progress) error {
	engines := s.engines.Healthy()
	if len(engines) == 0 {
		return roster.ErrNoneHealthy
	}
	progress = serialized(progress)
	return fanout.Each(engines, roster.Concurrency, func(e *engine.Engine) error {
		if err := progress(nodeStatus(e, "Pulling %s...", ref)); err != nil {
			return err
		}
		outcome := "downloaded"
		err := s.pullOn(ctx, e, call, ref, unwatched)
		if err != nil {
			outcome = err.Error()
			err = fmt.Errorf("%s: %s", e.Name(), outcome)
		}
		return cmp.Or(progress(nodeStatus(e, "Pulling %s... : %s", ref, outcome)), err)
	})
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
