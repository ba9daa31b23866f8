package images

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Make runs a client's build or import on e, and records the tags among refs.
func (s *Service) Make(ctx context.Context, e *engine.Engine, call engine.Call, refs []string, progress Progress) error {
	if err := s.store.Writable(); err != nil {
		return err
	}
	write, err := s.BeginWrite(e, refs...)
	if err != nil {
		return err
	}
	defer write.End()
	if err := follow(ctx, e, call, progress); err != nil {
		return err
	}
	return write.Record(ctx, Local, refs...)
}

// Load runs a client's load on e, and records the tags that were loaded, even if
// a later image of the archive fails.
func (s *Service) Load(ctx context.Context, e *engine.Engine, call engine.Call, progress Progress) error {
	if err := s.store.Writable(); err != nil {
		return err
	}
	// A build waits for this write, and may be what the archive is piped from. So
	// the write begins only with the archive.
	if call.Body != nil {
		archive := bufio.NewReader(call.Body)
		_, _ = archive.Peek(1) // an error comes again with the next read
		call.Body = archive
	}
	write := s.beginBlindWrite(e)
	defer write.End()
	var loaded toldTags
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
	return cmp.Or(err, write.Record(ctx, Local, loaded...))
}

// Commit runs a client's commit on e, records ref if that is a tag, and returns
// the engine's answer.
func (s *Service) Commit(ctx context.Context, e *engine.Engine, call engine.Call, ref string) (string, error) {
	if err := s.store.Writable(); err != nil {
		return "", err
	}
	const timeout = time.Hour // for a container that has written gigabytes
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	write := s.beginWrite(e, ref)
	defer write.End()
	answer, err := e.FetchCreated(ctx, call)
	if err != nil {
		return "", err
	}
	return answer.Raw, write.Record(ctx, Local, ref)
}

// Tag makes target mean what source does, on every platform.
func (s *Service) Tag(ctx context.Context, source, target string) error {
	name, err := parseName(target)
	if err != nil {
		return err
	}
	if !name.isTag {
		return fault.Invalid("refusing to create a tag with a digest reference")
	}
	choice, end, err := s.chooseInTurn(ctx, source, name.text)
	if err != nil {
		return err
	}
	defer end()
	if err := choice.dispute(); err != nil {
		return err
	} else if len(choice.candidates) == 0 {
		return choice.Missing()
	}
	ctx = context.WithoutCancel(ctx)
	was, record := s.store.Tag(name.text), store.Tag{Name: name.text}
	for _, image := range choice.meant {
		if len(s.mayHold(image)) == 0 || choice.recorded && image.claim != "" {
			continue
		}
		if held := s.catalog.find(image, anyCopy); held != nil && held.ID != image.original {
			image = identityOf(held) // the copy that is left becomes the original
		}
		image.inRegistry = slices.ContainsFunc(s.meantBy(was), func(i identity) bool { return i.inRegistry && i.original == image.original })
		tagged := s.tagged(image, s.publicID(image.original))
		if !slices.ContainsFunc(record.Images, func(other store.TaggedImage) bool { return other.Platform == tagged.Platform }) {
			record.Images = append(record.Images, tagged)
		}
	}
	// The record comes first, so that nothing has happened if it cannot be written.
	if err := s.put(ctx, record); err != nil {
		return err
	}
	// One node gets the tag now, which keeps the image from looking unused there.
	for _, e := range choice.entries() {
		if _, err := s.correctTag(ctx, e.Image, name.text, always); err != nil {
			if s.store.PutTag(ctx, was) != nil || engine.OutcomeUnknown(err) {
				return fmt.Errorf("%w; the tag may have been made all the same", err)
			}
			return err
		}
	}
	return nil
}
