package buildkit

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// message holds the strings and nested messages of a protobuf message, by field number. Other fields are dropped.
type message map[protowire.Number][][]byte

func parseMessage(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		field, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			m[field] = append(m[field], value)
		}
		data = data[size:]
	}
	return m, nil
}

// text returns a string field. If it was sent twice, the last counts.
func (m message) text(field protowire.Number) string {
	if values := m[field]; len(values) > 0 {
		return string(values[len(values)-1])
	}
	return ""
}

// list follows a path of fields, and returns all of the messages at its end. A malformed message reads as empty,
// which is safe because the engine will refuse the whole request.
func (m message) list(path ...protowire.Number) (list []message) {
	if len(path) == 0 {
		return []message{m}
	}
	for _, value := range m[path[0]] {
		nested, _ := parseMessage(value)
		list = append(list, nested.list(path[1:]...)...)
	}
	return list
}

// dictionary returns a field of type map<string, string>.
func (m message) dictionary(field protowire.Number) map[string]string {
	const key, value = 1, 2
	dictionary := map[string]string{}
	for _, entry := range m.list(field) {
		dictionary[entry.text(key)] = entry.text(value)
	}
	return dictionary
}

// Field numbers in BuildKit's control.proto.
const (
	solveRef                     = 1
	solveDefinition              = 2
	solveExporterDeprecated      = 3
	solveExporterAttrsDeprecated = 4
	solveFrontend                = 6
	solveFrontendAttrs           = 7
	solveExporters               = 13

	exporterType  = 1
	exporterAttrs = 2

	solvedExporterResponse = 1

	statusRef = 1
)

// request is what a Solve asks for.
type request struct {
	ref string
	// direct is set if the request itself says what to build. Otherwise the client drives the build through the gateway.
	direct bool
	// pulls is set if the client wants its images from their registries.
	pulls bool
	args  []string
	// sources are the images that the request itself names, if it has the build's steps.
	sources []string
	images  []Exporter // the outputs that put an image in the engine's store
	tags    []string   // of all of those outputs
}

func requestOf(solve message) request {
	req := request{
		ref:     solve.text(solveRef),
		direct:  solve.text(solveFrontend) != "" || len(solve[solveDefinition]) > 0,
		pulls:   solve.dictionary(solveFrontendAttrs)["image-resolve-mode"] == "pull",
		sources: imagesInDefinitions(solve.list(solveDefinition)),
	}
	for key, value := range solve.dictionary(solveFrontendAttrs) {
		if name, isArg := strings.CutPrefix(key, "build-arg:"); isArg {
			req.args = append(req.args, name+"="+value)
		}
	}
	slices.Sort(req.args)

	for _, exporter := range solve.list(solveExporters) {
		req.images = append(req.images, Exporter{exporter.text(exporterType), exporter.dictionary(exporterAttrs)})
	}
	if len(req.images) == 0 {
		req.images = []Exporter{{solve.text(solveExporterDeprecated), solve.dictionary(solveExporterAttrsDeprecated)}}
	}
	req.images = slices.DeleteFunc(req.images, func(e Exporter) bool { return !e.StoresImage() })
	for _, image := range req.images {
		req.tags = append(req.tags, image.Tags()...)
	}
	return req
}

// Exporter is one output of a build.
type Exporter struct {
	Type  string
	Attrs map[string]string
}

// StoresImage reports whether the output is an image in the engine's store.
func (e Exporter) StoresImage() bool {
	return (e.Type == "moby" || e.Type == "image") && e.option("store", true)
}

// Tags returns the names that the output is to have.
func (e Exporter) Tags() []string {
	return strings.FieldsFunc(e.Attrs["name"], func(r rune) bool { return r == ',' })
}

// option reads a boolean attribute, which is true if it is there with no value.
func (e Exporter) option(name string, fallback bool) bool {
	text, given := e.Attrs[name]
	if !given {
		return fallback
	}
	value, _ := strconv.ParseBool(text) // the engine refuses what is neither
	return value || text == ""
}

// Field numbers in BuildKit's control.proto, gateway.proto and ops.proto.
const (
	statusVertexes = 1
	vertexName     = 3

	solvedResult  = 3
	resultRef     = 3
	resultRefs    = 4
	refMapRefs    = 1
	mapValue      = 2
	refDefinition = 2

	definitionOps    = 1
	opSource         = 3
	sourceIdentifier = 1
)

// lookUpStep matches the name of a step that looks up an image for a Dockerfile, or for its frontend.
var lookUpStep = regexp.MustCompile(
	`^(?:\[[^]]*\] load metadata for|resolve image config for) (?:docker-image://)?(\S+)$`)

// resolvedTag matches a tag with the digest that a frontend has found for it.
var resolvedTag = regexp.MustCompile(`(:[^/@]+)@.*`)

// ImagesInProgress returns the images that an encoded report of progress says are being looked up.
func ImagesInProgress(report []byte) (refs []string) {
	status, _ := parseMessage(report) // an unreadable report names no image
	for _, vertex := range status.list(statusVertexes) {
		if match := lookUpStep.FindStringSubmatch(vertex.text(vertexName)); match != nil {
			refs = append(refs, match[1])
		}
	}
	return refs
}

// imagesInResult returns the images in the answer to a gateway's Solve. That answer has the steps of the build,
// for one platform or for several, before they are run.
func imagesInResult(solved message) []string {
	return imagesInDefinitions(slices.Concat(
		solved.list(solvedResult, resultRef, refDefinition),
		solved.list(solvedResult, resultRefs, refMapRefs, mapValue, refDefinition),
	))
}

// imagesInDefinitions returns the images that the steps of a build start from.
func imagesInDefinitions(definitions []message) (refs []string) {
	for _, definition := range definitions {
		for _, source := range definition.list(definitionOps, opSource) {
			if ref, isImage := strings.CutPrefix(source.text(sourceIdentifier), "docker-image://"); isImage {
				refs = append(refs, resolvedTag.ReplaceAllString(ref, "$1"))
			}
		}
	}
	return refs
}
