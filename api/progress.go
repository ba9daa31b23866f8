package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// streamProgress answers with the messages of a long operation. As with an
// engine, a failure before the first is a status, and a later one a message.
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
		_ = send(reported.Message) // a client that has gone cannot be told
	case err != nil && out != nil:
		text := rawjson.Encode(err.Error())
		_ = send(`{"errorDetail":{"message":` + text + `},"error":` + text + `}`)
	default:
		return err
	}
	return nil
}
