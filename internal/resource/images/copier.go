package images

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/resource/images/archive"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	// transfersPerPair bounds the transfers from one node to another. The bound is for each pair of nodes, so that
	// a slow node holds up only its own transfers.
	transfersPerPair = 3
	// transferStallTimeout is how long a transfer may move no byte. It is long because an engine is silent while it
	// prepares an archive, and while it unpacks one.
	transferStallTimeout = 15 * time.Minute
	// maxSources is how many nodes are tried. More than one is needed, because the containerd store can run an
	// image well and yet save it into an archive that does not load.
	maxSources = 3
)

// copier copies images between nodes. It is the only part that knows how the bytes travel: it streams an archive
// from one engine, through the manager, into another. The other parts call only copy and progress.
type copier struct {
	index   *catalog.Index
	metrics *metrics.Metrics

	meters sync.Map // the *meter of each transfer under way, by transferKey

	mu    sync.Mutex
	slots map[nodePair]*slots // of the pairs that have a transfer under way or waiting
}

// transferKey identifies the transfer of one image to one node.
type transferKey struct {
	targetID, original string
	platform           engine.Platform
}

func transferOf(image catalog.Identity, target *view.Engine) transferKey {
	return transferKey{target.ID, image.Original, image.Platform}
}

func newCopier(index *catalog.Index, metrics *metrics.Metrics) *copier {
	return &copier{index: index, metrics: metrics, slots: map[nodePair]*slots{}}
}

// copy copies an image to target from the first of the sources that works, and returns the verified copy. The copy
// arrives without names, so that a failure at any point leaves every tag as it was.
func (c *copier) copy(
	ctx context.Context, image catalog.Identity, sources []*view.Image, target *view.Engine,
) (held *view.Image, err error) {
	if !image.Verifiable() {
		return nil, errors.New("only a pull can show what that digest stands for")
	}
	err = errors.New("no healthy node has it")
	for _, source := range sources[:min(len(sources), maxSources)] {
		held, err = c.transfer(ctx, image, source, target)
		if c.metrics.Transferred(err); err == nil {
			return held, nil
		}
		if err = fmt.Errorf("from node %s: %w", source.Engine.Name(), err); ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

// progress returns how far the copying of an image to target has come, or nil if it is not under way.
func (c *copier) progress(image catalog.Identity, target *view.Engine) *jsonmessage.JSONProgress {
	found, _ := c.meters.Load(transferOf(image, target))
	if m, ok := found.(*meter); ok {
		return &jsonmessage.JSONProgress{Current: min(m.passed.Load(), m.size), Total: m.size}
	}
	return nil
}

// transfer saves an image on one engine, loads it on another, and verifies the result.
func (c *copier) transfer(
	ctx context.Context, image catalog.Identity, source *view.Image, target *view.Engine,
) (*view.Image, error) {
	slots, leave := c.slotsOf(nodePair{source.Engine.ID, target.ID})
	defer leave()
	if slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer slots.Release(1)
	streaming, moved, stop := withStallTimeout(ctx, transferStallTimeout)
	defer stop()
	streaming, cancel := source.Engine.WhileHealthy(streaming)
	defer cancel()
	saved, err := source.Engine.Open(streaming, engine.Call{Path: "/images/" + source.ID + "/get"})
	if err != nil {
		return nil, err
	}
	defer saved.Body.Close()
	metered := &meter{size: gjson.Get(source.Summary, "Size").Int(), metrics: c.metrics, moved: moved}
	c.meters.Store(transferOf(image, target), metered)
	defer c.meters.Delete(transferOf(image, target))

	reader, writer := io.Pipe()
	sent := archive.NewContents(source.Manifest)
	var saving errgroup.Group
	saving.Go(func() error {
		err := archive.CopyWithoutNames(writer, io.TeeReader(saved.Body, metered), sent)
		writer.CloseWithError(err)
		return cmp.Or(context.Cause(streaming), err)
	})
	before := target.Mirror.Images()
	id, err := loadNameless(streaming, target, reader)
	if err != nil {
		cancel()
	}
	_ = reader.Close()
	if saveErr := saving.Wait(); err != nil {
		// A failed save makes the load fail too, and its own error is then the better explanation.
		if saveErr != nil && !errors.Is(saveErr, context.Canceled) && !errors.Is(saveErr, io.ErrClosedPipe) {
			err = saveErr
		}
		discard(ctx, target, id, before)
		return nil, err
	}

	if err := target.Mirror.RefreshImages(ctx); err != nil {
		return nil, err
	}
	copies := catalog.AllHeldBy(target, id)
	if i := slices.IndexFunc(copies, image.SamePlatform); i >= 0 && c.verify(image, source, copies[i], sent) {
		return copies[i], nil
	}
	discard(ctx, target, id, before)
	return nil, errors.New("the image that arrived is not the one that was sent")
}

// verify reports whether loaded is a copy of an image. If the archive's digests prove that, it tells the index.
func (c *copier) verify(image catalog.Identity, source, loaded *view.Image, sent *archive.Contents) bool {
	for _, known := range append(c.index.CopyIDs(image), image.Original) {
		if sent.Proves(loaded.ID, known, loaded.Containerd) {
			c.index.Link(image.Original, loaded.ID, sent.HasSeveralImages(image.Original))
			return true
		}
	}
	// If the source itself was recognized only by its fingerprint, that is all there is to check on the target.
	return source.ID != image.Original && image.RequiredDigest == "" && loaded.Fingerprint == image.Fingerprint
}

// discard deletes what a failed transfer has left on target, so that it is not mistaken for a copy. It leaves an
// image that has a tag there, or that was there before the transfer.
func discard(ctx context.Context, target *view.Engine, id string, before []*view.Image) {
	if id == "" || target.Mirror.RefreshImages(ctx) != nil {
		return
	}
	wasThere := slices.ContainsFunc(before, func(held *view.Image) bool { return held.ID == id })
	if left := catalog.HeldBy(target, id); left != nil && len(left.Tags) == 0 && !wasThere {
		_ = deleteOn(ctx, target, id, nil) // the transfer's error is the one to report
	}
}

// loadNameless loads an archive of one image without names. If the engine got as far as reporting the image's ID,
// that is returned even with an error.
func loadNameless(ctx context.Context, target *view.Engine, body io.Reader) (id string, err error) {
	call := engine.Call{
		Method: http.MethodPost,
		Path:   "/images/load",
		Query:  url.Values{"quiet": {"1"}},
		Header: http.Header{"Content-Type": {"application/x-tar"}},
		Body:   bufio.NewReaderSize(body, archive.BufferSize), // net/http would cut it into chunks of 32 KiB
	}
	err = follow(ctx, target, call, func(message string) error {
		text := strings.TrimSpace(gjson.Get(message, "stream").Str)
		if loaded, ok := strings.CutPrefix(text, "Loaded image ID: "); ok {
			id = loaded
		}
		// The containerd store reports a failure to unpack as ordinary output. "Loaded image: " is followed by a
		// name, which this archive must not have.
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

// meter counts the bytes of a transfer, which are written to it as they pass.
type meter struct {
	size    int64 // of the image; its archive is a little larger
	passed  atomic.Int64
	metrics *metrics.Metrics
	moved   func() // puts off the stall timeout
}

func (m *meter) Write(p []byte) (int, error) {
	m.passed.Add(int64(len(p)))
	m.metrics.TransferredBytes(len(p))
	m.moved()
	return len(p), nil
}

type nodePair struct{ sourceID, targetID string }

// slots bounds the transfers from one node to another.
type slots struct {
	*semaphore.Weighted
	users int // transfers that run or wait; guarded by copier.mu
}

// slotsOf returns the slots of a pair of nodes. They are dropped once every user has called leave.
func (c *copier) slotsOf(pair nodePair) (shared *slots, leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shared = cmp.Or(c.slots[pair], &slots{Weighted: semaphore.NewWeighted(transfersPerPair)})
	c.slots[pair] = shared
	shared.users++
	return shared, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(c.slots, pair)
		}
	}
}
