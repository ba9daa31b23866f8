package volumes

import (
	"context"
	"errors"
	"strings"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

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
	release, _ := s.busy.take(trial.Name)
	defer release()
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

// dropTrial removes a trial volume. If that fails, sweepTrials removes it later.
func (s *Service) dropTrial(ctx context.Context, e *view.Engine, name string) {
	_, _ = s.Homes.Quietly(ctx, e, events.ActionDestroy, name, removeCall(name))
	_ = e.Mirror.RefreshResources(ctx, engine.Volume)
}

// sweepTrials removes the trial volumes that an interrupted create has left on e.
func (s *Service) sweepTrials(ctx context.Context, e *view.Engine) {
	for _, v := range e.Mirror.Resources(engine.Volume) {
		if !isTrial(v) || !e.Healthy() {
			continue
		}
		if release, ok := s.busy.take(v.Name); ok {
			s.dropTrial(ctx, e, v.Name)
			release()
		}
	}
}
