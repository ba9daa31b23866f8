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
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/roster"
)

// Puller returns the one node that is to download ref. Equal pulls go to the
// same node, whose engine then downloads once. If nothing speaks for another, it
// is usual, where the client's builds will find the image.
func (s *Service) Puller(ref string, platform engine.Platform, usual *engine.Engine) (*engine.Engine, error) {
	parsed, err := parseName(ref)
	if err != nil {
		return nil, err
	}
	wantedOn, _ := s.wanted.Get(parsed.text)
	merits := func(e *engine.Engine) []bool {
		status := e.Status()
		return []bool{
			slices.Contains(status.Platforms, platform),
			status.Health == 100,
			e.ID == wantedOn,
			status.Platforms[0] == usual.Status().Platforms[0],
			heldBy(e, parsed.text) != nil, // it has most of the layers
			e == usual,
		}
	}
	return slices.MaxFunc(append(s.engines.Working(), usual), func(a, b *engine.Engine) int {
		return slices.CompareFunc(merits(a), merits(b), compareBool)
	}), nil
}

// Pull runs a pull of ref on e, and records what it fetched.
func (s *Service) Pull(ctx context.Context, e *engine.Engine, call engine.Call, ref string, progress Progress) error {
	repository, everyTag := wholeRepository(ref)
	var pulled toldTags
	var write *Write
	if everyTag {
		write = s.beginBlindWrite(e)
	} else {
		write, pulled = s.BeginWrite(e, ref), []string{ref}
	}
	defer write.End()

	err := follow(ctx, e, call, func(message string) error {
		if everyTag && strings.HasPrefix(gjson.Get(message, "status").Str, "Pulling from ") {
			if err := pulled.add(e, Join(repository, gjson.Get(message, "id").Str)); err != nil {
				return err
			}
		}
		return progress(message)
	})
	if err != nil {
		return err
	}
	if parsed, err := parseName(ref); err == nil {
		s.wanted.Remove(parsed.text)
	}
	return write.Record(ctx, Registry, pulled...)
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
	if err := c.service.Pull(ctx, e, call, c.name.text, unwatched); err != nil {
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
		err := s.Pull(ctx, e, call, ref, unwatched)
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
