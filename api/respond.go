package api

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// writeError is the one place where errors become statuses.
func (s *server) writeError(w http.ResponseWriter, r *request, err error) {
	status := errhttp.ToHTTP(err)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		status = http.StatusRequestEntityTooLarge
	}
	level := logrus.DebugLevel
	if status == http.StatusInternalServerError && r.Context().Err() == nil {
		level = logrus.WarnLevel
	}
	s.Log.WithFields(logrus.Fields{"method": r.Method, "path": r.URL.Path, "status": status}).Log(level, err)

	_ = writeValue(w, status, map[string]string{"message": err.Error()}, nil)
}

// writeJSON sends an encoded document if err is nil, and returns err for the handler to return in
// turn. A failed write is no error, because a client that has gone cannot be told of it.
func writeJSON(w http.ResponseWriter, status int, document string, err error) error {
	if err != nil {
		return err
	}
	document = strings.TrimSuffix(document, "\n")
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(document)+len("\n")))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, document)
	_, _ = io.WriteString(w, "\n")
	return nil
}

// writeValue is writeJSON for a value that has yet to be encoded.
func writeValue[T any](w http.ResponseWriter, status int, value T, err error) error {
	if err != nil {
		return err
	}
	return writeJSON(w, status, rawjson.Encode(value), nil)
}

// writeStatus is writeJSON for a response without a body.
func writeStatus(w http.ResponseWriter, status int, err error) error {
	if err == nil {
		w.WriteHeader(status)
	}
	return err
}

// beginStream sends the header of a response whose body may take a long time to come.
func beginStream(w http.ResponseWriter, status int) io.Writer {
	w.WriteHeader(status)
	_ = http.NewResponseController(w).Flush() // If this fails, so will the next write.
	return serve.Flushing(w)
}

// abort cuts the connection of a response that has begun and cannot be finished,
// so that the client does not mistake what it has received for the whole response.
func abort() { panic(http.ErrAbortHandler) }

// streamProgress answers with the messages of a long operation. As with an engine, a failure
// before the first message becomes the response's status, and a later one becomes a last message.
func streamProgress(w http.ResponseWriter, run func(images.Progress) error) error {
	keepUploading(w)
	var out io.Writer
	send := func(message string) error {
		if out == nil {
			w.Header().Set("Content-Type", "application/json")
			out = serve.Flushing(w)
		}
		_, err := io.WriteString(out, message+"\r\n")
		return err
	}

	err := run(send)
	reported, isReported := errors.AsType[*images.ReportedError](err)
	switch {
	case isReported && reported.Error() == err.Error():
		_ = send(reported.Message) // A client that has gone cannot be told.
	case err != nil && out != nil:
		text := rawjson.Encode(err.Error())
		_ = send(`{"errorDetail":{"message":` + text + `},"error":` + text + `}`)
	default:
		return err
	}
	return nil
}
