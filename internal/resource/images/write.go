package images

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// commitTimeout is long enough for a container that has written gigabytes.
const commitTimeout = time.Hour

// Writer runs the operations that move tags, and records the new meaning of those tags for the whole cluster before
// the client hears of success.
type Writer struct{ common }

// Origin says whether a written image is in the registry of its tag.
type Origin bool

// An image is Local unless it is known to have been pulled or pushed under its tag.
const (
	Local    Origin = false
	Registry Origin = true
)

// Write is a build that is moving tags on one node. Those tags are not corrected there until it ends.
type Write struct {
	writer *Writer
	engine *view.Engine
	tags   []string
	end    func()
}

// BeginBuild announces that a build on e is about to move the tags among refs. It fails if the build might delete
// an image that is still needed, and that image cannot be protected.
func (w *Writer) BeginBuild(e *view.Engine, refs ...string) (*Write, error) {
	tags := tagsAmong(refs...)
	build := &Write{writer: w, engine: e, tags: tags, end: w.tagger.beginWrite(e, tags...)}
	if e.Status().ContainerdStore {
		if err := w.retainer.beginBuild(build); err != nil {
			build.End()
			return nil, err
		}
	}
	return build, nil
}

// Record makes the tags among refs mean in the cluster what they now mean on the build's node.
func (b *Write) Record(ctx context.Context, origin Origin, refs ...string) error {
	return b.writer.record(ctx, b.engine, origin, tagsAmong(refs...), nil)
}

// End must be called once when the build is over, whatever its outcome.
func (b *Write) End() {
	b.end()
	b.writer.retainer.endBuild(b)
}

// Build runs a client's build or import on e, and records the tags among refs.
func (w *Writer) Build(ctx context.Context, e *view.Engine, call engine.Call, refs []string, progress Progress) error {
	if err := w.store.Raft.Writable(); err != nil {
		return err
	}
	build, err := w.BeginBuild(e, refs...)
	if err != nil {
		return err
	}
	defer build.End()
	if err := follow(ctx, e, call, progress); err != nil {
		return err
	}
	return build.Record(ctx, Local, refs...)
}

// Load runs a client's load on e. It records the tags that were loaded even if a later image in the archive fails.
func (w *Writer) Load(ctx context.Context, e *view.Engine, call engine.Call, progress Progress) error {
	if err := w.store.Raft.Writable(); err != nil {
		return err
	}
	// Builds on e wait for this write to end, and the archive may be piped from such a build. To avoid a deadlock,
	// the write begins only when the first byte of the archive has arrived.
	if call.Body != nil {
		archive := bufio.NewReader(call.Body)
		_, _ = archive.Peek(1) // an error comes again with the next read
		call.Body = archive
	}
	defer w.tagger.beginWrite(e, anyTag)()
	var loaded reportedTags
	err := follow(ctx, e, call, func(message string) error {
		if ref, ok := strings.CutPrefix(gjson.Get(message, "stream").Str, "Loaded image: "); ok {
			if err := loaded.add(e, strings.TrimSpace(ref)); err != nil {
				return err
			}
		}
		return progress(message)
	})
	if err != nil && len(loaded) == 0 {
		return err
	}
	return cmp.Or(err, w.record(ctx, e, Local, loaded, nil))
}

// Commit runs a client's commit on e, records ref if that is a tag, and returns the engine's answer.
func (w *Writer) Commit(ctx context.Context, e *view.Engine, call engine.Call, ref string) (string, error) {
	if err := w.store.Raft.Writable(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	tags := tagsAmong(ref)
	defer w.tagger.beginWrite(e, tags...)()
	answer, err := e.FetchCreated(ctx, call)
	if err != nil {
		return "", err
	}
	return answer.Raw, w.record(ctx, e, Local, tags, nil)
}

// Tag makes target mean what source means, on every platform.
func (w *Writer) Tag(ctx context.Context, source, target string) error {
	tag, err := catalog.ParseRef(target)
	if err != nil {
		return err
	}
	if !tag.IsTag {
		return fault.Invalid("refusing to create a tag with a digest reference")
	}
	m, unlock, err := w.catalog.ResolveAndLock(ctx, source, tag.Name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := m.Dispute(w.tagger.mayBeWriting); err != nil {
		return err
	} else if len(m.Available) == 0 {
		return m.Missing()
	}
	// The record comes first, so that nothing has happened if it cannot be written.
	ctx = context.WithoutCancel(ctx)
	record, nameless := m.RecordAs(tag.Name), func(e *catalog.Entry) bool { return len(e.Tags) == 0 }
	// An image's only tag is as old as the image, since removing the one removes the other.
	if w.catalog.ResolveTag(tag.Name).Unknown() && !slices.ContainsFunc(m.Entries(), nameless) {
		record.Since = time.Now().UTC()
	}
	undo, err := w.catalog.Records.Put(ctx, record)
	if err != nil {
		return err
	}
	// One node gets the tag at once, so that the image does not look unused there. The others get it when needed.
	for _, e := range m.Entries() {
		if _, err := w.tagger.correct(ctx, e.Sample, tag.Name, always); err != nil {
			if !undo() || engine.OutcomeUnknown(err) {
				return fmt.Errorf("%w; the tag may have been made all the same", err)
			}
			return err
		}
	}
	return nil
}

// record makes tags mean in the cluster what they now mean on e. Digests has the registry's digest for each tag
// that was pulled.
func (w *Writer) record(
	ctx context.Context, e *view.Engine, origin Origin, tags []string, digests map[string]string,
) error {
	ctx = context.WithoutCancel(ctx) // the engine has moved the tags, whether or not the client is still waiting
	unlock, err := w.catalog.Records.Locks.Take(ctx, tags...)
	if err != nil {
		return err
	}
	defer unlock()
	const unknownOutcome = "the image is on node %s, and its tags may or may not have moved: %w"
	if err := e.Mirror.RefreshImages(ctx); err != nil {
		return fmt.Errorf(unknownOutcome, e.Name(), err)
	}
	for _, tag := range tags {
		written := catalog.AllHeldBy(e, tag)
		if len(written) == 0 {
			// If the tag is there and only the mirror lacks it, a later correction would move it back.
			if _, err := e.Fetch(ctx, engine.Call{Path: "/images/" + tag + "/json"}); errdefs.IsNotFound(err) {
				continue
			}
			return fault.Unavailable("node %s cannot describe the new %s, so the tag has not moved: try again", e.Name(), tag)
		}
		if err := w.catalog.Records.PutWritten(ctx, tag, written, origin == Registry, digests[tag]); err != nil {
			return fmt.Errorf(unknownOutcome, e.Name(), err)
		}
	}
	return nil
}

// recordDigest records which images a pull or a push has shown a registry's digest to be. A failure is only logged,
// because without the record other nodes can still pull the digest for themselves.
func (w *Writer) recordDigest(ctx context.Context, digest string, images []*view.Image) {
	if w.store.Format() < 2 || len(images) == 0 {
		return
	}
	unlock, err := w.catalog.Records.Locks.Take(ctx, digest)
	if err == nil {
		defer unlock()
		err = w.catalog.Records.PutWritten(ctx, digest, images, true, digest)
	}
	if err != nil {
		w.log.WithError(err).Warnf("Cannot record %s, so each node that needs it will pull it", digest)
	}
}
