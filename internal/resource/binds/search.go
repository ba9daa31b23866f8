package binds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// maxMisses is how many times one create may find that the chosen node's paths differ from the survey.
const maxMisses = 5

// ErrNotThere means that the chosen node's paths differ from the survey, and that the create should be planned
// again.
var ErrNotThere = errors.New("the node may lack a bind mount's files")

// Search finds the nodes for the paths of one create, over all its tries.
type Search struct {
	finder   *Finder
	starting *view.Container // nil for a create
	// thorough makes the next plan survey every path, without using the cache or assuming that a path exists.
	thorough     bool
	reconsidered bool
	misses       int

	parts []part // of the last plan
}

// part is one use in a plan.
type part struct {
	Use
	history history
	verdict
	// survey is nil for a path that only has to exist. Most such paths exist on every node, so that is assumed until
	// the chosen node says otherwise.
	survey *survey
	cached bool
}

// NewSearch begins the search for one create. A dry run never checks a chosen node, so it surveys every path.
func (f *Finder) NewSearch(dryRun bool) *Search { return &Search{finder: f, thorough: dryRun} }

// Plan returns the needs that keep a container on the right nodes, and the check that the chosen node must pass.
// The check fails with ErrNotThere if the create should be planned again.
func (s *Search) Plan(ctx context.Context, uses []Use) (needs []locality.Need, check locality.Need, err error) {
	f := s.finder
	s.parts = nil
	var unsurveyed []Use
	for _, use := range f.normalize(uses) {
		p := f.fromCache(ctx, f.recall(use, s.starting))
		if s.thorough || p.survey == nil && (use.Access != Own || s.misses > 0) {
			unsurveyed = append(unsurveyed, use)
		} else {
			s.parts = append(s.parts, p)
		}
	}
	s.thorough = false // A create that waits for room is planned many times, and must not survey each time.
	if len(unsurveyed) > 0 {
		for i, found := range f.survey(ctx, unsurveyed) {
			p := part{Use: unsurveyed[i], history: f.recall(unsurveyed[i], s.starting), survey: found}
			if p.verdict, err = p.history.judge(found); err != nil {
				return nil, check, err
			}
			s.parts = append(s.parts, p)
		}
	}
	// Creates that race for the same paths record them in the same order, so one wins them all.
	slices.SortFunc(s.parts, func(a, b part) int { return cmp.Compare(a.Path, b.Path) })
	for _, p := range s.parts {
		needs = slices.Concat(needs, p.needs(), p.joiningNeeds())
	}
	return needs, locality.Need{Subject: "paths", Provide: s.check}, nil
}

// normalize returns each use once, with the access that its path allows.
func (f *Finder) normalize(uses []Use) (normal []Use) {
	for _, use := range uses {
		if use.Path = path.Clean(use.Path); f.Agents == nil || f.isPerNode(use.Path) {
			use.Access = Own
		}
		if !slices.Contains(normal, use) {
			normal = append(normal, use)
		}
	}
	return normal
}

// fromCache judges a use by a cached survey. The part that it returns has no survey if the cache has no usable
// one.
//
// An old survey is good enough for a path that has files, because the chosen node is asked again anyway. But that
// would not reveal files that have appeared on another node. So a survey that found no files is reused only
// briefly, for a burst of containers that join each other.
func (f *Finder) fromCache(ctx context.Context, h history) part {
	cached, found := f.surveys.Get(h.use)
	if !found {
		return part{Use: h.use}
	}
	v, err := h.judge(cached)
	if err != nil ||
		v.vacant && (!cached.isRecent() || !slices.ContainsFunc(f.Containers.UsingPath(h.use.Path), f.isActive)) {
		return part{Use: h.use}
	}
	if cached.isOutdated(len(f.Engines.All())) {
		f.beginSurvey(ctx, []Use{h.use})
	}
	return part{Use: h.use, history: h, verdict: v, survey: cached, cached: true}
}

func (p part) needs() []locality.Need {
	if p.survey == nil {
		return nil
	}
	need := locality.Need{Subject: "path " + p.Path, Strength: locality.Alike}
	need.WayOut = "make the path on the node where you need it"
	if !p.unsure || len(p.nodes) > 0 {
		need.Nodes = func() []*view.Engine { return p.nodes }
	}
	if others := p.otherCopies(); len(others) > 0 {
		need.WayOut = fmt.Sprintf("its containers keep to the same files, which are not those on %s: "+
			"make the copies alike and mount them read-only, choose with -e constraint:node==NAME, "+
			"or give the manager --per-node-path", view.Names(others))
	}
	if p.preferred == nil {
		return []locality.Need{need}
	}
	return []locality.Need{need, prefer("the best place for "+p.Path, p.preferred)}
}

func prefer(subject string, nodes []*view.Engine) locality.Need {
	return locality.Need{Subject: subject, Strength: locality.Preferred, Nodes: func() []*view.Engine { return nodes }}
}

// joiningNeeds are for a container whose placement decides the path's home: a writer that has several copies to
// choose from, or the first user of a path that no node has. They keep it with the containers that it shares files
// with. They also prefer the home of the folder above, which another choice would split, or else the path's own
// home, which saves a write to the store.
func (p part) joiningNeeds() []locality.Need {
	anywhere := p.vacant && !p.unsure && len(p.nodes) == 0
	amongCopies := p.Access == Write && len(p.nodes) > 1 && len(p.survey.withAlike(p.nodes[:1], false)) != len(p.nodes)
	if !anywhere && !amongCopies {
		return nil
	}
	h := p.history
	allowed := func(nodes []*view.Engine) []*view.Engine {
		return slices.DeleteFunc(nodes, func(e *view.Engine) bool { return e == nil || !p.allows(e) })
	}
	var recorded []*view.Engine
	if len(h.above) > 0 {
		recorded = allowed([]*view.Engine{h.Engines.ByID(h.above[0].NodeID)})
	}
	if len(recorded) == 0 {
		recorded = allowed(h.homes())
	}
	return []locality.Need{
		{
			Subject: "the copy of " + p.Path + " that is in use", Strength: locality.Alike,
			WayOut: "stop the containers that mount it or a folder above it, " +
				"choose with -e constraint:node==NAME, or give the manager --per-node-path",
			Nodes: func() []*view.Engine { return allowed(h.mustJoin()) },
		},
		prefer("the recorded copy of "+p.Path, recorded),
	}
}

// otherCopies returns the nodes that are ruled out though they have files at the path.
func (p part) otherCopies() []*view.Engine {
	holders := p.survey.where(mayHoldFiles)
	if len(common(p.nodes, holders)) == len(holders) {
		return nil
	}
	return slices.DeleteFunc(holders, p.allows)
}

// Reconsider reports whether a refusal may be due to a cached survey, as when a user has just
// made the path on another node. If so, the next plan asks every node. A nil Search has no paths.
func (s *Search) Reconsider() bool {
	if s == nil || s.reconsidered {
		return false
	}
	mayBeOutdated := func(p part) bool { return p.cached && len(p.nodes) < len(s.finder.Engines.All()) }
	s.reconsidered = slices.ContainsFunc(s.parts, mayBeOutdated)
	s.thorough = s.reconsidered
	return s.reconsidered
}

// check asks the chosen node again, and records that its files are the ones in use.
func (s *Search) check(ctx context.Context, e *view.Engine) error {
	var uses []Use
	for _, p := range s.parts {
		uses = append(uses, p.Use)
	}
	states := s.finder.ask(ctx, e, uses)
	answered := states != nil
	if !answered {
		states = make([]hostpath.State, len(uses))
	}
	for i, p := range s.parts {
		if p.survey == nil && !states[i].Exists() {
			return s.miss(p, e)
		}
	}
	for i, p := range s.parts {
		if p.Access == Own {
			continue
		}
		switch err := s.finder.confirm(ctx, p, p.survey.with(e, states[i], answered), e); {
		case errors.Is(err, ErrNotThere):
			return s.miss(p, e)
		case err != nil:
			return err
		}
	}
	return nil
}

func (s *Search) miss(p part, e *view.Engine) error {
	s.thorough = true
	if s.misses++; s.misses > maxMisses {
		return fault.Unavailable("path %s keeps changing on %s, so it cannot be compared with other nodes': "+
			"try again, or choose with -e constraint:node==NAME", p.Path, e.Name())
	}
	return ErrNotThere
}

// confirm judges a use again with the chosen node's latest answer, and records it.
func (f *Finder) confirm(ctx context.Context, p part, s *survey, e *view.Engine) error {
	h := f.recall(p.Use, p.history.starting)
	if h.record.Written || len(h.sources()) > 0 {
		// Containers may have changed the originals since this copy was compared with them.
		others := slices.DeleteFunc(h.homes(), func(home *view.Engine) bool {
			return home == e || alike(s.states[home], s.states[e], false)
		})
		answers, _ := fanout.Map(others, view.Concurrency, func(home *view.Engine) ([]hostpath.State, error) {
			return f.ask(ctx, home, []Use{p.Use}), nil
		})
		for i, home := range others {
			s = s.with(home, append(answers[i], hostpath.State{})[0], answers[i] != nil)
		}
	}

	// If several first users of a path race, the first to get this lock decides for all.
	f.recording.Lock(p.Path)
	defer func() { _ = f.recording.Unlock(p.Path) }() // fails only for a lock that is not held
	h = f.recall(p.Use, h.starting)
	switch v, err := h.judge(s); {
	case err != nil || !v.allows(e) || v.vacant && !p.vacant:
		return ErrNotThere
	case !s.states[e].Known:
		return nil
	}
	record, _ := h.merged(s) // judge has just succeeded with the same call
	// If all copies agree and the last writer is gone, the path counts as read-only again. Its copies can then
	// replace a home that is down.
	if p.Access == Read && record.Written && s.hasCopies(s.states[e]) && len(s.otherThan(e)) == 0 && !h.hasWriters() {
		record.Written = false
	}
	record = f.afterUse(record, p.Use, s, e)
	// Writes below a folder are not stored in its record, or its other contents would inherit them. They are looked
	// up each time.
	record.Written = record.Written && (h.record.Written || p.Access == Write)
	if p.Access == Write && record.ID == 0 {
		if err := h.takeOver(ctx, e); err != nil {
			return err
		}
	}
	return f.remember(ctx, record)
}

// Warnings returns what the client should know of a container placed on e.
func (s *Search) Warnings(e *view.Engine) (warnings []string) {
	if s == nil {
		return nil
	}
	var unsure []string
	for _, p := range s.parts {
		if p.unsure {
			unsure = append(unsure, p.Path)
		}
		if p.Access == Own {
			continue
		}
		if others := p.survey.otherThan(e); len(others) > 0 {
			warnings = append(warnings, fmt.Sprintf("the containers that mount %s keep to the files on %s, "+
				"and do not use those on %s", p.Path, e.Name(), view.Names(others)))
		}
	}
	if len(unsure) > 0 {
		warnings = append(warnings, fmt.Sprintf("it is not known which node has %s: this container is on %s, "+
			"and mounts what is there (choose with -e constraint:node==NAME)", strings.Join(unsure, ", "), e.Name()))
	}
	return warnings
}
