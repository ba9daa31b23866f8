package buildkit

import (
	"slices"
	"strconv"
	"strings"
)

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
	// direct is false for a build that waits to be driven through the gateway.
	direct bool
	// pulls is set if the client wants its images from their registries.
	pulls bool
	args  []string
	// sources are the images that the request itself names, if it has the build's steps.
	sources []string
	images  []Exporter // those that put an image in the engine's store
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
	return req
}

func (r request) tags() []string {
	var tags []string
	for _, image := range r.images {
		tags = append(tags, image.Tags()...)
	}
	return tags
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
