package api

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/rawjson"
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

// serveConcealed serves a request, and edits the answer if that is a success.
func serveConcealed(w http.ResponseWriter, r *http.Request, handle handler, conceal edit) error {
	answer := &heldAnswer{header: http.Header{}, status: http.StatusOK}
	switch err := handle(answer, r); {
	case err != nil:
		return err
	case answer.status != http.StatusOK:
		return writeJSON(w, answer.status, answer.String())
	case !rawjson.Valid(answer.Bytes()):
		return fmt.Errorf("the answer to %s is malformed, so its secrets cannot be hidden", r.URL.Path)
	}
	return writeJSON(w, http.StatusOK, conceal(gjson.Parse(answer.String())))
}

// heldAnswer is a ResponseWriter that sends nothing.
type heldAnswer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *heldAnswer) Header() http.Header    { return a.header }
func (a *heldAnswer) WriteHeader(status int) { a.status = status }

// Flush lets an answer be relayed that comes as a stream.
func (*heldAnswer) Flush() {}
