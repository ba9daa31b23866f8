package buildkit

import (
	"bytes"
	"io"
	"regexp"
	"strings"
)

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
var lookUpStep = regexp.MustCompile(`^(?:\[[^]]*\] load metadata for|resolve image config for) (?:docker-image://)?(\S+)$`)

// resolvedTag matches a tag with the digest that a frontend has found for it.
var resolvedTag = regexp.MustCompile(`(:[^/@]+)@.*`)

// ImagesInProgress returns the images that an encoded report of progress says are being looked up.
func ImagesInProgress(report []byte) []string {
	status, _ := parseMessage(report) // what cannot be read names nothing
	return imagesInStatus(status)
}

func imagesInStatus(status message) (refs []string) {
	for _, vertex := range status.list(statusVertexes) {
		if match := lookUpStep.FindStringSubmatch(vertex.text(vertexName)); match != nil {
			refs = append(refs, match[1])
		}
	}
	return refs
}

// imagesInResult takes the answer to a gateway's Solve. That has the steps of the build, for
// each platform, before they are run.
func imagesInResult(solved message) (refs []string) {
	for _, result := range solved.list(solvedResult) {
		outputs := result.list(resultRef)
		for _, byPlatform := range result.list(resultRefs) {
			for _, entry := range byPlatform.list(refMapRefs) {
				outputs = append(outputs, entry.list(mapValue)...)
			}
		}
		for _, output := range outputs {
			refs = append(refs, imagesInDefinitions(output.list(refDefinition))...)
		}
	}
	return refs
}

func imagesInDefinitions(definitions []message) (refs []string) {
	for _, definition := range definitions {
		for _, op := range definition.list(definitionOps) {
			for _, source := range op.list(opSource) {
				if ref, isImage := strings.CutPrefix(source.text(sourceIdentifier), "docker-image://"); isImage {
					refs = append(refs, resolvedTag.ReplaceAllString(ref, "$1"))
				}
			}
		}
	}
	return refs
}

// screenedProgress fails at a message that names an image which the build must not use.
type screenedProgress struct {
	stream io.Reader
	build  *build
	passed bytes.Reader // the rest of the last message
}

func (s *screenedProgress) Read(p []byte) (int, error) {
	if s.passed.Len() == 0 {
		data, err := readNext(s.stream)
		if err != nil {
			return 0, err
		}
		m, _ := decode(data) // what cannot be read names nothing
		if err := s.build.allow(imagesInStatus(m)); err != nil {
			return 0, err
		}
		s.passed.Reset(data)
	}
	return s.passed.Read(p)
}
