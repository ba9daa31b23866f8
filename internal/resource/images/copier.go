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
	"github.com/shoal-cluster/shoal/internal/wire/fault"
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

// bring copies an image to target unless it is there, or else has it pulled, and returns target's
// copy. If exact is set, only the original will do. Callers that want the same thing share one
// transfer, which outlives them: the next caller will want it too.
func (s *Service) bring(ctx context.Context, wanted name, image identity, target *engine.Engine, exact bool) (*engine.Image, error) {
	suits := func(held *engine.Image) bool { return held != nil && (!exact || held.ID == image.original) }
	if fullID.MatchString(wanted.text) {
		image = s.askedByID(image)
	}
	shared := s.transfers.DoChan(fmt.Sprint(transferOf(image, target), image.claim, exact), func() (any, error) {
		if held := s.copyOn(target, image); suits(held) {
			return held, nil
		}
		s.catalog.keepID(s.publicID(image.original))
		ctx, cancel := target.WhileHealthy(context.WithoutCancel(ctx))
		defer cancel()
		held, err := s.copyFromAny(ctx, image, slices.DeleteFunc(s.sourcesOf(image), func(held *engine.Image) bool { return !suits(held) }), target)
		if err != nil && ctx.Err() == nil {
			if pulled := s.repull(ctx, wanted, image, target); pulled != nil {
				held, err = pulled, nil
			}
		}
		if err == nil && !suits(held) {
			err = errors.New("its image store cannot hold all of it")
		}
		return held, err
	})
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-shared:
		if result.Err != nil {
			return nil, fault.Also(fault.Unavailable("copy image %s to node %s: %v", wanted.text, target.Name(), result.Err), ErrNotCopied)
		}
		held, _ := result.Val.(*engine.Image)
		return held, nil
	}
}

// sourcesOf returns an image's copies on healthy nodes, those best copied from first.
func (s *Service) sourcesOf(image identity) []*engine.Image {
	sources := slices.DeleteFunc(s.catalog.copiesOf(image), func(held *engine.Image) bool { return !held.Engine.Healthy() })
	rand.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	slices.SortStableFunc(sources, func(a, b *engine.Image) int {
		return cmp.Or(compareBool(a.Partial, b.Partial), cmp.Compare(b.Engine.Status().Health, a.Engine.Status().Health),
			compareBool(b.ID == image.original, a.ID == image.original))
	})
	return sources
}

func (s *Service) copyFromAny(ctx context.Context, image identity, sources []*engine.Image, target *engine.Engine) (*engine.Image, error) {
	if !image.checkable() {
		return nil, errors.New("only a pull can show what that digest stands for")
	}
	err := errors.New("no healthy node has it")
	for _, source := range sources[:min(len(sources), maxSources)] {
		var held *engine.Image
		held, err = s.transfer(ctx, image, source, target)
		s.metrics.Transferred(err)
		if err == nil {
			return held, nil
		}
		err = fmt.Errorf("from node %s: %w", source.Engine.Name(), err)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

type nodePair struct{ sourceID, targetID string }

// slots bounds the transfers between two nodes, and lasts while any runs or waits.
type slots struct {
	taken chan struct{}
	users int // guarded by Service.mu
}

func (s *Service) takeSlot(ctx context.Context, pair nodePair) (release func(), err error) {
	s.mu.Lock()
	shared := cmp.Or(s.slots[pair], &slots{taken: make(chan struct{}, transfersPerPair)})
	s.slots[pair] = shared
	shared.users++
	s.mu.Unlock()
	leave := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(s.slots, pair)
		}
	}
	select {
	case shared.taken <- struct{}{}:
		return func() {
			<-shared.taken
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}

// transfer streams an image from one engine to another and verifies it. It
// arrives without names, so a failure at any point leaves no tag changed.
func (s *Service) transfer(ctx context.Context, image identity, source *engine.Image, target *engine.Engine) (*engine.Image, error) {
	release, err := s.takeSlot(ctx, nodePair{source.Engine.ID, target.ID})
	if err != nil {
		return nil, err
	}
	defer release()
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stalled := time.AfterFunc(transferPatience, func() { giveUp(fmt.Errorf("nothing moved for %s", transferPatience)) })
	defer stalled.Stop()
	streaming, cancel := source.Engine.WhileHealthy(watched)
	defer cancel()
	saved, err := source.Engine.Open(streaming, engine.Call{Path: "/images/" + source.ID + "/get"})
	if err != nil {
		return nil, err
	}
	defer saved.Body.Close()
	metered := s.startMeter(transferOf(image, target), saved.Body, source, stalled)
	defer metered.stop()

	archive, archiver := io.Pipe()
	var saving errgroup.Group
	sent := newContents()
	sent.chosen = source.Manifest
	saving.Go(func() error {
		err := withoutNames(archiver, metered, sent)
		archiver.CloseWithError(err)
		return cmp.Or(context.Cause(streaming), err)
	})
	before := target.Images()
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
		discard(ctx, target, id, before)
		return nil, cmp.Or(saveErr, err)
	}

	if err := target.RefreshImages(ctx); err != nil {
		return nil, err
	}
	// The archive's own digests prove most copies. A copy that was itself only recognized by its
	// fingerprint must have that fingerprint on the target too.
	loaded := first(platformsHeld(target, id), func(held *engine.Image) bool { return image.isFor(formOf(held)) })
	proven := slices.ContainsFunc(append(s.catalog.copyIDs(image), image.original), func(known string) bool {
		return sent.derives(id, known, loaded != nil && loaded.Containerd)
	})
	if loaded == nil || !proven && (source.ID == image.original || image.claim != "" || loaded.Fingerprint != image.fingerprint) {
		discard(ctx, target, id, before)
		return nil, errors.New("the image that arrived is not the one that was sent")
	}
	if proven {
		s.catalog.link(image.original, id, len(sent.ends(image.original)) > 1)
	}
	return loaded, nil
}

// discard deletes what a failed transfer left on target, lest it be taken for a
// copy. An image that has a name there, or was there before, is not ours to delete.
func discard(ctx context.Context, target *engine.Engine, id string, before []*engine.Image) {
	if id == "" || target.RefreshImages(ctx) != nil {
		return
	}
	if left := heldBy(target, id); left != nil && len(left.Tags) == 0 && !slices.ContainsFunc(before, func(held *engine.Image) bool { return held.ID == id }) {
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
