package volumes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

var validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{1,254}$`)

// Create creates the volume that body describes, unless it exists, and returns its description.
func (s *Service) Create(ctx context.Context, body []byte) (string, error) {
	var options volume.CreateOptions
	if err := json.Unmarshal(body, &options); err != nil {
		return "", fault.Invalid("invalid JSON: %v", err)
	}
	if err := checkScope(options); err != nil {
		return "", err
	}
	request := rawjson.From(gjson.ParseBytes(body))
	e, name := s.Homes.Split(options.Name)
	if name == "" {
		name = engine.RandomID()
		request.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.AnonymousVolume, `""`) })
	}
	request.Set("Name", rawjson.Encode(name))

	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	if e != nil {
		if err := view.Reachable(e, "volume "+name); err != nil {
			return "", err
		}
		return s.createOn(ctx, e, name, request.String(), true)
	}
	if existing := s.listed(name); len(existing) > 0 {
		if found := existing[0]; options.Driver != "" && options.Driver != cmp.Or(found.Driver, options.Driver) {
			return "", fault.Conflict("create %s: volume name must be unique: it exists with driver %s", name, found.Driver)
		}
		return summaryOf(existing[0], name).String(), nil
	}
	if unread := s.Engines.Unread(s.Store); engine.IsID(options.Name) && len(unread) > 0 {
		return "", fault.Unavailable("volume %s may be an anonymous one on %s: wait for that, or choose another name",
			name, view.Names(unread))
	}
	if err := s.Homes.CheckAbsent(name); err != nil && options.Name != "" {
		return "", err
	}
	if driver := cmp.Or(options.Driver, localDriver); driver != localDriver || !validName.MatchString(name) {
		// Create it now: only the driver can tell whether the volume spans nodes, and which names are valid.
		e, err := s.Homes.Emptiest(hasDriver(driver))
		if err != nil {
			return "", err
		}
		return s.createOn(ctx, e, name, request.String(), false)
	}
	if err := s.tryOptions(ctx, name, options.DriverOpts); err != nil {
		return "", err
	}
	home := store.Home{Kind: string(engine.Volume), Name: name, Request: request.String(), Created: time.Now()}
	home.Move = s.Homes.Home(name).Move
	if err := s.Homes.Put(ctx, home); err != nil {
		return "", err
	}
	s.Events.Append(eventlog.AboutVolume(name, events.ActionCreate))
	return pending(home).Summary, nil
}

// createOn creates a volume on e. For a pending or a cache volume, the stored request is used instead of the given
// one, just as an existing volume would keep its settings. Named says that the client has chosen e. The caller holds
// the volume's lock.
func (s *Service) createOn(ctx context.Context, e *view.Engine, name, request string, named bool) (string, error) {
	home, cache := s.Homes.Cache(name)
	if home.Move.HiddenOn() == e.ID { // The engine would answer with the volume that the move hides.
		return "", fault.Also(homes.Uncleared(s.Engines, subject(name), home.Move), locality.ErrNotHere)
	}
	if err := s.Homes.DropLeftover(ctx, e.ID, name); err != nil {
		return "", fault.Also(err, locality.ErrNotHere)
	}
	// Recording e would make a copy of the cache out of an ordinary volume that it has under that name.
	if existing := homes.On(s.Homes.Copies(name), e); cache && existing != nil {
		return summaryOf(existing, name).String(), nil
	}
	if len(home.Nodes) == 0 && home.Request == "" {
		home.Created = time.Now()
	}
	home.Fixed = home.Fixed || named && !cache && s.Store.Format() >= 2
	var answer []byte
	err := s.Homes.Create(ctx, e, home, func() (err error) {
		if kept := home.Request; kept != "" {
			answer, err = s.Homes.Quietly(ctx, e, events.ActionCreate, name, createCall(kept))
		} else {
			answer, err = e.Fetch(ctx, createCall(request))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if _, err := rawjson.Parse(answer); err != nil {
		return "", fault.Unavailable("node %s has created volume %s, but its description of that is %v", e.Name(), name, err)
	}
	return presented(gjson.ParseBytes(answer)).String(), nil
}

func createCall(request string) engine.Call {
	return engine.Call{Method: http.MethodPost, Path: "/volumes/create"}.WithJSON(request)
}

func hasDriver(driver string) func(*view.Engine) bool {
	return func(e *view.Engine) bool {
		drivers := e.Status().Drivers[engine.Volume]
		return driver == localDriver || slices.Contains(drivers, driver) || slices.Contains(drivers, driver+":latest")
	}
}

// pending describes a volume that waits for its first container. It has no engine and no mount point yet.
func pending(home store.Home) *view.Resource {
	var options volume.CreateOptions
	_ = json.Unmarshal([]byte(home.Request), &options) // It was validated before it was stored.
	return &view.Resource{
		Kind: engine.Volume, Name: home.Name, Driver: localDriver, Local: true, Labels: options.Labels,
		Summary: rawjson.Encode(volume.Volume{
			Name:      home.Name,
			Driver:    localDriver,
			Scope:     "local",
			CreatedAt: home.Created.Format(time.RFC3339),
			Labels:    options.Labels,
			Options:   options.DriverOpts,
		}),
	}
}

// tryOptions has an engine validate the options of a local volume now, instead of at its first use. It creates and
// removes a trial volume with those options, which mounts nothing.
func (s *Service) tryOptions(ctx context.Context, name string, options map[string]string) error {
	if len(options) == 0 || options["size"] != "" { // Support for a quota depends on the node's file system.
		return nil
	}
	e, err := s.Homes.Emptiest(hasDriver(localDriver))
	if err != nil {
		return err
	}
	labels := map[string]string{label.AnonymousVolume: "", label.Trial: ""}
	trial := volume.CreateOptions{Name: engine.RandomID(), DriverOpts: options, Labels: labels}
	s.trials.Store(trial.Name, true)
	defer s.trials.Delete(trial.Name)
	if _, err := s.Homes.Quietly(ctx, e, events.ActionCreate, trial.Name, createCall(rawjson.Encode(trial))); err != nil {
		if refusal, ok := errors.AsType[*engine.RefusalError](err); ok {
			refusal.Message = strings.ReplaceAll(refusal.Message, trial.Name, name)
		}
		return err
	}
	s.dropTrial(ctx, e, trial.Name)
	return nil
}

func isTrial(v *view.Resource) bool {
	_, marked := v.Labels[label.Trial]
	return marked && engine.IsID(v.Name)
}

// dropTrial removes a trial volume. If that fails, SweepTrials removes it later.
func (s *Service) dropTrial(ctx context.Context, e *view.Engine, name string) {
	_, _ = s.Homes.Quietly(ctx, e, events.ActionDestroy, name, removeCall(name))
	_ = e.Mirror.RefreshResources(ctx, engine.Volume)
}

// SweepTrials removes the trial volumes that interrupted creates have left. Call it at intervals.
func (s *Service) SweepTrials(ctx context.Context) {
	for _, e := range s.Homes.Labelled(label.Trial, "") {
		for _, v := range e.Mirror.Resources(engine.Volume) {
			if !isTrial(v) || !e.Healthy() {
				continue
			}
			if _, taken := s.trials.LoadOrStore(v.Name, true); !taken {
				s.dropTrial(ctx, e, v.Name)
				s.trials.Delete(v.Name)
			}
		}
	}
}
