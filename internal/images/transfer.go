package images

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
)

const (
	// Transfers are bounded for each pair of nodes, so that a slow node holds up
	// only its own.
	transfersPerPair = 3
	// transferPatience is how long no byte may move. An engine is silent while it
	// stages an archive, and while it unpacks one.
	transferPatience = 15 * time.Minute
	// maxSources is how many nodes are tried. The containerd store can save an
	// image that it runs well into an archive that will not load.
	maxSources = 3
)

// ErrNotCopied marks the failure to bring an image to a node.
var ErrNotCopied = errors.New("the image could not be copied")

// bring copies an image to target unless it is there, or else has it pulled, and returns its ID there.
// Callers that want the same thing share one transfer, which outlives them: the
// next caller will want it too.
func (s *Service) bring(ctx context.Context, wanted name, image *engine.Content, target *engine.Engine) (string, error) {
	shared := s.transfers.DoChan(target.ID+" "+image.Fingerprint, func() (any, error) {
		if held := copyOn(target, image.Fingerprint); held != nil {
			return held.ID, nil
		}
		if e := s.entry(image.Fingerprint); e != nil {
			s.catalog.keepID(image.Fingerprint, e.id)
		}
		ctx, cancel := target.WhileHealthy(context.WithoutCancel(ctx))
		defer cancel()
		id, err := s.copyFromAny(ctx, image, target)
		if err != nil && ctx.Err() == nil {
			if pulled, ok := s.repull(ctx, wanted, image, target); ok {
				return pulled, nil
			}
		}
		return id, err
	})
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case result := <-shared:
		if result.Err != nil {
			return "", fault.Also(fault.Unavailable("copy image %s to node %s: %v", wanted.text, target.Name(), result.Err), ErrNotCopied)
		}
		id, _ := result.Val.(string)
		return id, nil
	}
}

func (s *Service) copyFromAny(ctx context.Context, image *engine.Content, target *engine.Engine) (string, error) {
	sources := s.healthyCopies(image)
	rand.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	slices.SortStableFunc(sources, func(a, b *engine.Image) int {
		return cmp.Compare(b.Engine.Status().Health, a.Engine.Status().Health)
	})
	err := errors.New("no healthy node has it")
	for _, source := range sources[:min(len(sources), maxSources)] {
		var id string
		id, err = s.transfer(ctx, source, target)
		s.metrics.Transferred(err)
		if err == nil {
			return id, target.RefreshImages(ctx)
		}
		err = fmt.Errorf("from node %s: %w", source.Engine.Name(), err)
		if ctx.Err() != nil {
			break
		}
	}
	return "", err
}

type nodePair struct{ sourceID, targetID string }

func (s *Service) slotsOf(pair nodePair) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[pair] == nil {
		s.slots[pair] = make(chan struct{}, transfersPerPair)
	}
	return s.slots[pair]
}

// transfer streams an image from one engine to another and verifies it. It
// arrives without names, so a failure at any point leaves no tag changed.
func (s *Service) transfer(ctx context.Context, source *engine.Image, target *engine.Engine) (string, error) {
	slots := s.slotsOf(nodePair{source.Engine.ID, target.ID})
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stalled := time.AfterFunc(transferPatience, func() { giveUp(fmt.Errorf("nothing moved for %s", transferPatience)) })
	defer stalled.Stop()
	streaming, cancel := source.Engine.WhileHealthy(watched)
	defer cancel()
	saved, err := source.Engine.Open(streaming, engine.Call{Path: "/images/" + source.ID + "/get"})
	if err != nil {
		return "", err
	}
	defer saved.Body.Close()
	metered := s.startMeter(transferKey{target.ID, source.Fingerprint}, saved.Body, source, stalled)
	defer metered.stop()

	archive, archiver := io.Pipe()
	var saving errgroup.Group
	saving.Go(func() error {
		err := withoutNames(archiver, metered)
		archiver.CloseWithError(err)
		return cmp.Or(context.Cause(streaming), err)
	})
	id, err := load(streaming, target, archive)
	if err != nil {
		cancel()
	}
	_ = archive.Close()
	// A failed save makes the load fail too, and says better why.
	if saveErr := saving.Wait(); err != nil {
		if errors.Is(saveErr, context.Canceled) || errors.Is(saveErr, io.ErrClosedPipe) {
			saveErr = nil
		}
		discard(ctx, target, id)
		return "", cmp.Or(saveErr, err)
	}

	loaded, err := target.InspectImage(ctx, id)
	if err != nil {
		return "", err
	}
	if loaded.Fingerprint != source.Fingerprint {
		discard(ctx, target, id)
		return "", errors.New("the image that arrived is not the one that was sent")
	}
	return id, nil
}

// discard deletes what a failed transfer left on target, lest it be taken for a
// copy. An image that has a name there is not ours to delete.
func discard(ctx context.Context, target *engine.Engine, id string) {
	if id == "" || target.RefreshImages(ctx) != nil {
		return
	}
	if left := heldBy(target, id); left != nil && len(left.Tags) == 0 {
		_ = deleteOn(ctx, target, id, nil) // the transfer's error is the one to report
	}
}

// load loads an archive of one nameless image. It returns the image's ID, if the
// engine got so far, even with an error.
func load(ctx context.Context, target *engine.Engine, archive io.Reader) (string, error) {
	call := engine.Call{
		Method: http.MethodPost,
		Path:   "/images/load",
		Query:  url.Values{"quiet": {"1"}},
		Header: http.Header{"Content-Type": {"application/x-tar"}},
		Body:   bufio.NewReaderSize(archive, archiveBuffer), // net/http would cut it into chunks of 32 KiB
	}
	var id string
	err := follow(ctx, target, call, func(message string) error {
		text := strings.TrimSpace(gjson.Get(message, "stream").Str)
		if loaded, ok := strings.CutPrefix(text, "Loaded image ID: "); ok {
			id = loaded
		}
		// The containerd store calls the first a success, and the second cannot be.
		if strings.HasPrefix(text, "Error unpacking image") || strings.HasPrefix(text, "Loaded image: ") {
			return errors.New(text)
		}
		return nil
	})
	if err == nil && id == "" {
		err = errors.New("the engine loaded no image")
	}
	return id, err
}
