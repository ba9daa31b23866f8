package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// An engine is never given a container's name, which may mean another container by the time that
// the call arrives. Its errors quote the reference that it got, though, and some also the ID. So
// a name goes to the engine as the ID less its last digit, which can be told apart and put back.

func standInForName(c *engine.Container) string { return c.ID[:len(c.ID)-1] }

var standInPath = regexp.MustCompile(`^/containers/([0-9a-f]{63})(?:/|$)`)

func restoreName(message []byte, standIn, name string) []byte {
	return regexp.MustCompile(standIn+`\b`).ReplaceAllLiteral(message, []byte(name))
}

// restoreNameInError words an engine's refusal as if the call had gone by the client's reference.
func restoreNameInError(err error, r *http.Request, c *engine.Container) error {
	if refusal, ok := errors.AsType[*engine.RefusalError](err); ok {
		refusal.Message = string(restoreName([]byte(refusal.Message), standInForName(c), mux.Vars(r)["name"]))
	}
	return err
}

// restoreNameInAnswer is restoreNameInError for an answer that is to be relayed.
func restoreNameInAnswer(resp *http.Response, r *http.Request, path string) {
	if resp.StatusCode < http.StatusBadRequest {
		return
	}
	match := standInPath.FindStringSubmatch(path)
	if match == nil {
		return
	}
	refusal, _ := io.ReadAll(io.LimitReader(resp.Body, limit.BodyBytes)) // what arrived is all there is to say
	_ = resp.Body.Close()
	refusal = restoreName(refusal, match[1], mux.Vars(r)["name"])
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(refusal)), int64(len(refusal))
	resp.Header.Del("Content-Length")
}
