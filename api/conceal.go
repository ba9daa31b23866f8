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

// These edits remove from a response what a read-only context must not see. Passwords are commonly
// given as environment variables, volume options and log options.
var (
	containerSecrets = fields{
		"Config": configSecrets,
		"HostConfig": fields{
			"LogConfig": fields{"Config": keysOnly}.edit,
			"Mounts":    each(fields{"VolumeOptions": fields{"DriverConfig": fields{"Options": keysOnly}.edit}.edit}.edit),
		}.edit,
		"State": fields{"Error": withoutCause}.edit,
	}.edit
	imageSecrets = fields{
		"Config": configSecrets,
		// The legacy builder's last step is kept here, with its ENV or build arguments in the command.
		"ContainerConfig": fields{"Env": each(nameOnly), "Cmd": func(gjson.Result) string { return "null" }}.edit,
	}.edit
	configSecrets = fields{"Env": each(nameOnly)}.edit

	// A driver may repeat a volume's options in its status.
	volumeSecrets     = fields{"Options": keysOnly, "Status": keysOnly}.edit
	volumeListSecrets = fields{"Volumes": each(volumeSecrets)}.edit
)

// An edit returns the JSON that replaces a value.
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

// nameOnly removes the value from NAME=value. It keeps the equals sign, since clients split at it.
func nameOnly(variable gjson.Result) string {
	return rawjson.Encode(strings.SplitAfter(variable.Str, "=")[0])
}

// keysOnly makes every value of an object an empty string.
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

// quotesOptions matches the rest of a JSON string, from the point where an engine's error may go on
// to quote the options of a volume or a log driver, or an environment variable.
var quotesOptions = regexp.MustCompile(
	`(mounting volume|mount local volume|VolumeDriver\.\w+|logging driver|invalid environment variable)(?:[^"\\]|\\.)*`)

// withoutQuotedOptions is the edit for documents that may quote an engine's error, such as those
// that say why a node fails or why a container cannot move.
func withoutQuotedOptions(document gjson.Result) string {
	return quotesOptions.ReplaceAllString(document.Raw, "$1 (a read-only context is not shown the rest)")
}

// A concealer is the ResponseWriter for a read-only context. It holds back every error, and every
// other response that has secrets, so that release can edit it. The rest goes straight to the client.
type concealer struct {
	http.ResponseWriter
	conceal edit // for a successful response; nil if that has no secrets
	held    bool
	status  int
	body    bytes.Buffer
}

// release edits and sends the response, if it was held back. If release fails, it has sent nothing.
func (c *concealer) release(r *request) error {
	switch {
	case !c.held:
		return nil
	case c.status != http.StatusOK:
		c.conceal = withoutQuotedOptions
	case !rawjson.Valid(c.body.Bytes()):
		return fmt.Errorf("the answer to %s is malformed, so its secrets cannot be hidden", r.URL.Path)
	}
	c.Header().Del("Content-Length")
	c.ResponseWriter.WriteHeader(c.status)
	edited := c.conceal(gjson.Result{Type: gjson.JSON, Raw: c.body.String()})
	_, _ = io.WriteString(c.ResponseWriter, edited) // A client that has gone cannot be told.
	return nil
}

func (c *concealer) WriteHeader(status int) {
	if c.status, c.held = status, c.held || status >= http.StatusBadRequest; !c.held {
		c.ResponseWriter.WriteHeader(status)
	}
}

func (c *concealer) Write(p []byte) (int, error) {
	if c.held {
		return c.body.Write(p)
	}
	return c.ResponseWriter.Write(p)
}

// FlushError is what an http.ResponseController calls to flush.
func (c *concealer) FlushError() error {
	if c.held {
		return nil
	}
	return http.NewResponseController(c.ResponseWriter).Flush()
}

// Unwrap lets an http.ResponseController set a stream's deadlines.
func (c *concealer) Unwrap() http.ResponseWriter { return c.ResponseWriter }
