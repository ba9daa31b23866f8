package engine

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// A translation carries a call across the gap between the version that it is written in, and the nearest one that its
// engine has. There is mostly no gap, and then nothing is read or changed.
type translation struct{ wanted, used string }

// conditionsSince is the version from which a wait has a condition.
const conditionsSince = "1.30"

func (s *session) translation(call Call) translation {
	wanted := cmp.Or(call.Version, MaxAPIVersion)
	if s.api.Max == "" {
		return translation{wanted, wanted}
	}
	// Before this version a wait's answer begins only with the exit, and a manager would hold the container until then.
	if versions.LessThan(wanted, conditionsSince) && strings.HasSuffix(call.Path, "/wait") {
		return translation{wanted, s.api.Nearest(conditionsSince)}
	}
	return translation{wanted, s.api.Nearest(wanted)}
}

// lacks reports whether the caller counts on something of a version that the engine does not have yet.
func (t translation) lacks(version string) bool {
	return versions.LessThan(t.used, version) && !versions.LessThan(t.wanted, version)
}

// imposes reports whether the engine has a change of a version that the caller does not know yet.
func (t translation) imposes(version string) bool {
	return versions.LessThan(t.wanted, version) && !versions.LessThan(t.used, version)
}

// novelties are the things that an engine from before their version would ignore, or answer with a misleading error.
// The options of a create are not among them, since placement finds an engine that has those.
var novelties = []struct {
	name, since string
	route       *regexp.Regexp
	used        func(call Call, body *rawjson.Object) bool
}{
	{
		"more than one platform", "1.52", regexp.MustCompile(`^/images/(get|load)$`),
		func(call Call, _ *rawjson.Object) bool { return len(call.Query["platform"]) > 1 },
	},
	{
		"a log in JSON", "1.54", regexp.MustCompile(`^/containers/.+/logs$`),
		func(call Call, _ *rawjson.Object) bool { return call.Query.Get("format") != "" },
	},
	{
		"a MAC address in a connect", "1.54", regexp.MustCompile(`^/networks/.+/connect$`),
		func(_ Call, body *rawjson.Object) bool {
			return body.GetObject("EndpointConfig").Get("MacAddress").Str != ""
		},
	},
	{
		"a change to the limits of a block device", "1.55", regexp.MustCompile(`^/containers/.+/update$`),
		func(_ Call, body *rawjson.Object) bool {
			return slices.ContainsFunc([]string{
				"BlkioWeightDevice", "BlkioDeviceReadBps", "BlkioDeviceWriteBps", "BlkioDeviceReadIOps", "BlkioDeviceWriteIOps",
			}, func(key string) bool { return len(body.Get(key).Array()) > 0 })
		},
	},
	{
		"a list of attestations", "1.55", regexp.MustCompile(`^/images/.+/attestations$`),
		func(Call, *rawjson.Object) bool { return true },
	},
}

// CheckVersion refuses a call that asks for something which is newer than the engine. The client's own ways to call
// do that already, so this is for a call that takes another way.
func (c *Client) CheckVersion(call Call) error {
	_, err := c.session.Load().translation(call).request(call, c.name)
	return err
}

// request returns the call that means to the engine what the given one means to its maker.
func (t translation) request(call Call, node func() string) (Call, error) {
	if t.wanted == t.used {
		return call, nil
	}
	var document string
	if text, ok := call.Body.(*strings.Reader); ok { // That is a body from WithJSON, and no upload.
		encoded, _ := io.ReadAll(io.NewSectionReader(text, 0, text.Size())) // Reading a string cannot fail.
		document = string(encoded)
	}
	for _, n := range novelties {
		if t.lacks(n.since) && n.route.MatchString(call.Path) && n.used(call, new(rawjson.From(gjson.Parse(document)))) {
			message := fmt.Sprintf("%s needs API %s, and node %s has %s: upgrade its engine", n.name, n.since, node(), t.used)
			return call, &RefusalError{Status: http.StatusBadRequest, Message: message}
		}
	}
	switch {
	case call.Path == "/containers/create" && document != "":
		call = call.WithJSON(shape.Create.Convert(document, t.wanted, t.used))
	case strings.HasSuffix(call.Path, "/attach/ws") && t.imposes("1.42"): // A WebSocket used to have all the streams.
		query := map[string][]string{}
		maps.Copy(query, call.Query)
		query["stdin"], query["stdout"], query["stderr"] = []string{"1"}, []string{"1"}, []string{"1"}
		call.Query = query
	case strings.HasSuffix(call.Path, "/wait") && t.imposes(conditionsSince):
		call.Query = nil
	}
	return call, nil
}

// header edits the head of the engine's answer.
func (t translation) header(header http.Header) {
	if header.Get("Content-Type") == types.MediaTypeMultiplexedStream && t.imposes("1.42") {
		header.Set("Content-Type", types.MediaTypeRawStream)
	}
}

// answerShapes has the kinds of document that engines answer with, by their route.
var answerShapes = []struct {
	route *regexp.Regexp
	kind  shape.Kind
}{
	{regexp.MustCompile(`^/containers/.+/json$`), shape.Container},
	{regexp.MustCompile(`^/images/.+/json$`), shape.Image},
	{regexp.MustCompile(`^/networks/.+$`), shape.Network},
}

// answer returns the engine's document in the shape of the version that was wanted. Shoal's own calls get an older
// engine's document as it is, since a copy of a container must be made from all that its engine says of it.
func (t translation) answer(call Call, document gjson.Result) gjson.Result {
	if t.wanted == t.used || call.Version == "" && t.lacks(t.wanted) {
		return document
	}
	for _, s := range answerShapes {
		if s.route.MatchString(call.Path) {
			return gjson.Parse(s.kind.Convert(document.Raw, t.used, t.wanted))
		}
	}
	return document
}
