package sockets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	callTimeout = 30 * time.Second
	maxRefusal  = 4 << 10
)

// A refusal is an engine's answer with an error status.
type refusal struct {
	status  int
	Message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the engine answered %d: %s", r.status, r.Message)
}

func isRefusal(err error) bool { return errors.As(err, new(*refusal)) }

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// open calls the engine at its own API version. Every version has the few fields that this package reads.
func (k *Keeper) open(ctx context.Context, method, route, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := k.config.Engine.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("call the engine: %w", err)
	}
	if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	defer response.Body.Close()
	refused := &refusal{status: response.StatusCode}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusal)).Decode(refused) // The status alone will do.
	return nil, refused
}

func (k *Keeper) post(ctx context.Context, route, body string) error {
	answer, err := k.open(ctx, http.MethodPost, route, body)
	if err != nil {
		return err
	}
	return answer.Close()
}

func get[T any](ctx context.Context, k *Keeper, route string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := k.open(ctx, http.MethodGet, route, "")
	if err != nil {
		return answer, err
	}
	defer body.Close()
	return answer, json.NewDecoder(body).Decode(&answer)
}
