package images

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// present gives a node's description of the image the cluster's ID and names.
// It drops what only the containerd store reports: Compose would take the
// image's identity from there, which would then depend on the node.
func (e *entry) present(description string) *rawjson.Object {
	document := rawjson.From(gjson.Parse(description))
	document.Set("Id", rawjson.Encode(e.id))
	document.Set("RepoTags", rawjson.Encode(e.tags))
	document.Set("RepoDigests", rawjson.Encode(e.digests))
	document.Delete("Manifests")
	document.Delete("Descriptor")
	return &document
}

// summary returns the image's list entry.
func (s *Service) summary(e *entry) *rawjson.Object {
	summary := e.present(e.Summary)
	summary.Set("Containers", rawjson.Encode(len(s.users(e))))
	return summary
}

// Inspect describes the image that ref means. Call is the client's.
func (s *Service) Inspect(ctx context.Context, ref string, call engine.Call) (string, error) {
	e, answer, err := s.ask(ctx, ref, "/json", call)
	if err != nil {
		return "", err
	}
	return e.present(answer.Raw).String(), nil
}

// History lists the layers of the image that ref means. Call is the client's.
func (s *Service) History(ctx context.Context, ref string, call engine.Call) (string, error) {
	e, answer, err := s.ask(ctx, ref, "/history", call)
	if err != nil {
		return "", err
	}
	var steps []string
	for _, step := range answer.Array() {
		document := rawjson.From(step)
		if slices.Contains(e.ids, document.Get("Id").Str) {
			document.Set("Id", rawjson.Encode(e.id))
			document.Set("Tags", rawjson.Encode(e.tags))
		}
		steps = append(steps, document.String())
	}
	return rawjson.Array(steps), nil
}

func (s *Service) ask(ctx context.Context, ref, route string, call engine.Call) (*entry, gjson.Result, error) {
	choice, err := s.Choose(ref)
	if err != nil {
		return nil, gjson.Result{}, err
	}
	choice.prefer(call.Query.Get("platform"))
	e, err := choice.best()
	if err != nil {
		return nil, gjson.Result{}, err
	}
	held, wanted := e.Image, choice.candidates[0]
	if own := choice.runnableOn(held.Engine); own != nil && own.original == wanted.original && call.Query.Get("platform") == "" {
		wanted = *own
	}
	if s.copyOn(held.Engine, wanted.identity) == nil { // a node may have only some platforms of an index
		held = wanted.held
	}
	call.Path = "/images/" + held.ID + route
	answer, err := held.Engine.FetchJSON(ctx, call)
	return e, answer, err
}

// prefer puts first the candidate for a platform, which is given in JSON. If
// there is none the engine is left to judge.
func (c *Choice) prefer(platformJSON string) {
	asked := gjson.GetMany(platformJSON, "os", "architecture", "variant")
	wanted := engine.Platform{OS: asked[0].Str, Architecture: asked[1].Str, Variant: asked[2].Str}
	slices.SortStableFunc(c.candidates, func(a, b candidate) int {
		if a.held.Platform == wanted || b.held.Platform == wanted {
			return compareBool(b.held.Platform == wanted, a.held.Platform == wanted)
		}
		return compareBool(wanted.Runs(b.held.Platform), wanted.Runs(a.held.Platform))
	})
}
