package engine

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// fetchTimeout bounds a call whose caller set no deadline.
	fetchTimeout = 2 * time.Minute

	// maxListSize has room for a hundred thousand containers, and maxObjectSize for twice the
	// largest request.
	maxListSize   = 256 << 20
	maxObjectSize = 32 << 20
	// An engine's answers that are larger than usualAnswerSize are read one at a time, so
	// that endless ones cannot fill the memory between them.
	usualAnswerSize = 1 << 20
)

var spareBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Fetch makes a call with a deadline and returns the whole answer.
func (e *Engine) Fetch(ctx context.Context, call Call) (answer []byte, err error) {
	err = e.fetch(ctx, call, maxObjectSize, func(lent []byte) error {
		answer = bytes.Clone(lent)
		return nil
	})
	return answer, err
}

// FetchJSON makes a call with a deadline and returns its answer, which is well
// formed and still encoded.
func (e *Engine) FetchJSON(ctx context.Context, call Call) (gjson.Result, error) {
	return e.fetchJSON(ctx, call, maxListSize)
}

func (e *Engine) fetchJSON(ctx context.Context, call Call, limit int64) (answer gjson.Result, err error) {
	err = e.fetch(ctx, call, limit, func(lent []byte) error {
		if !rawjson.Valid(lent) {
			return fmt.Errorf("the answer to %s is not JSON", call.Path)
		}
		answer = gjson.ParseBytes(lent)
		return nil
	})
	return answer, err
}

// FetchObject is FetchJSON for a call that is answered with an object.
func (e *Engine) FetchObject(ctx context.Context, call Call) (gjson.Result, error) {
	answer, err := e.fetchJSON(ctx, call, maxObjectSize)
	if err == nil && !answer.IsObject() {
		return gjson.Result{}, e.noAnswer(fmt.Errorf("the answer to %s is not a JSON object", call.Path))
	}
	return answer, err
}

// FetchCreated is FetchObject for a call that is answered with the "Id" of what it has made.
func (e *Engine) FetchCreated(ctx context.Context, call Call) (gjson.Result, error) {
	answer, err := e.FetchObject(ctx, call)
	if err == nil && answer.Get("Id").Str == "" {
		return gjson.Result{}, e.noAnswer(fmt.Errorf("the answer to %s has no ID", call.Path))
	}
	return answer, err
}

// Decode makes a call with a deadline and decodes its JSON answer.
func Decode[T any](ctx context.Context, e *Engine, call Call) (value T, err error) {
	err = e.fetch(ctx, call, maxListSize, func(lent []byte) error {
		if err := rawjson.Decode(lent, &value); err != nil {
			return fmt.Errorf("decode %s: %w", call.Path, err)
		}
		return nil
	})
	return value, err
}

// fetch lends the whole answer to use.
func (e *Engine) fetch(ctx context.Context, call Call, limit int64, use func(lent []byte) error) error {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
	}
	resp, err := e.Open(ctx, call)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	answer, _ := spareBuffers.Get().(*bytes.Buffer)
	err = e.readAnswer(ctx, resp.Body, limit, answer, use)
	if answer.Reset(); answer.Cap() <= usualAnswerSize {
		spareBuffers.Put(answer)
	}
	if err != nil {
		return e.noAnswer(err)
	}
	return nil
}

func (e *Engine) readAnswer(ctx context.Context, body io.Reader, limit int64, answer *bytes.Buffer, use func(lent []byte) error) error {
	limited := &io.LimitedReader{R: body, N: usualAnswerSize}
	_, err := answer.ReadFrom(limited)
	if err == nil && limited.N == 0 {
		select {
		case e.largeAnswer <- struct{}{}:
			defer func() { <-e.largeAnswer }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		limited.N = limit - usualAnswerSize
		_, err = answer.ReadFrom(limited)
	}
	switch {
	case err != nil:
		return err
	case limited.N == 0:
		return fmt.Errorf("its answer has reached the limit of %d MiB", limit>>20)
	}
	return use(answer.Bytes())
}
