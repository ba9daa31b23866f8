package api

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// secretsOf has, by route, how to take out of an answer what a read-only context must not see.
// Passwords are commonly given as environment variables, volume options and log options.
var secretsOf = map[string]edit{
	"GET /containers/{name}/json": fields{
		"Config": configSecrets,
		"HostConfig": fields{
			"LogConfig": fields{"Config": keysOnly}.edit,
			"Mounts":    each(fields{"VolumeOptions": fields{"DriverConfig": fields{"Options": keysOnly}.edit}.edit}.edit),
		}.edit,
		"State": fields{"Error": withoutCause}.edit,
	}.edit,
	"GET /images/{name}/json": fields{
		"Config": configSecrets,
		// The legacy builder's last step is kept here, with its ENV or build arguments in the command.
		"ContainerConfig": fields{"Env": each(nameOnly), "Cmd": func(gjson.Result) string { return "null" }}.edit,
	}.edit,
	"GET /volumes":        fields{"Volumes": each(volumeSecrets)}.edit,
	"GET /volumes/{name}": volumeSecrets,

	// These say why a node fails or a container stays, and may quote an engine.
	"GET /info": withoutQuotedOptions, "GET /nodes": withoutQuotedOptions, "GET /nodes/{id}": withoutQuotedOptions,
	"GET /shoal/v1/status": withoutQuotedOptions, "GET /shoal/v1/queue": withoutQuotedOptions,
	"GET /shoal/v1/containers/{name}/explain": withoutQuotedOptions,
}

var (
	configSecrets = fields{"Env": each(nameOnly)}.edit
	// A driver may repeat a volume's options in its status.
	volumeSecrets = fields{"Options": keysOnly, "Status": keysOnly}.edit
)

// An edit returns the JSON that takes a value's place.
type edit func(gjson.Result) string

// fields edits those members of an object that it names.
type fields map[string]edit

func (f fields) edit(object gjson.Result) string {
	edited := rawjson.From(object)
	for key, change := range f {
		if value := edited.Get(key); value.Type != gjson.Null {
			edited.Set(key, change(value))
		}
	}
	return edited.String()
}

// each edits the elements of an array.
func each(change edit) edit {
	return func(array gjson.Result) string {
		var edited []string
		for _, element := range array.Array() {
			edited = append(edited, change(element))
		}
		return rawjson.Array(edited)
	}
}

// nameOnly keeps the equals sign of NAME=value, since clients split at it.
func nameOnly(variable gjson.Result) string {
	return rawjson.Encode(strings.SplitAfter(variable.Str, "=")[0])
}

func keysOnly(options gjson.Result) string {
	blank := map[string]string{}
	for key := range options.ForEach {
		blank[key.Str] = ""
	}
	return rawjson.Strings(blank)
}

// withoutCause hides why a start failed: an engine quotes the options of a volume that it
// could not mount, and of a log driver that could not connect.
func withoutCause(message gjson.Result) string {
	if message.Str == "" {
		return message.Raw
	}
	return rawjson.Encode("the container failed, and a read-only context is not shown why")
}

// quotesOptions matches an engine's error, within a JSON string, from where it may go on to quote
// the options of a volume or a log driver, or an environment variable.
var quotesOptions = regexp.MustCompile(`(mounting volume|mount local volume|VolumeDriver\.\w+|logging driver|invalid environment variable)(?:[^"\\]|\\.)*`)

func withoutQuotedOptions(document gjson.Result) string {
	return quotesOptions.ReplaceAllString(document.Raw, "$1 (a read-only context is not shown the rest)")
}

// serveConcealed serves a read-only context. It edits a success with conceal, unless that is
// nil, and any error with withoutQuotedOptions.
func (s *server) serveConcealed(w http.ResponseWriter, r *http.Request, handle handler, conceal edit) error {
	answer := &heldAnswer{ResponseWriter: w, held: conceal != nil, status: http.StatusOK}
	if err := handle(answer, r); err != nil {
		s.writeError(answer, r, err)
	}
	if !answer.held {
		return nil
	}
	if answer.status != http.StatusOK {
		conceal = withoutQuotedOptions
	} else if !rawjson.Valid(answer.body.Bytes()) {
		return fmt.Errorf("the answer to %s is malformed, so its secrets cannot be hidden", r.URL.Path)
	}
	w.Header().Del("Content-Length")
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, conceal(gjson.Result{Type: gjson.JSON, Raw: answer.body.String()})) // a client that has gone cannot be told
	return nil
}

// heldAnswer keeps an answer back if held is set, which an error's status also does.
type heldAnswer struct {
	http.ResponseWriter
	held   bool
	status int
	body   bytes.Buffer
}

func (a *heldAnswer) WriteHeader(status int) {
	if a.status, a.held = status, a.held || status >= http.StatusBadRequest; !a.held {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *heldAnswer) Write(p []byte) (int, error) {
	if a.held {
		return a.body.Write(p)
	}
	return a.ResponseWriter.Write(p)
}

// FlushError is how a ResponseController flushes.
func (a *heldAnswer) FlushError() error {
	if a.held {
		return nil
	}
	return http.NewResponseController(a.ResponseWriter).Flush()
}

// Unwrap lets a stream set its deadlines.
func (a *heldAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
