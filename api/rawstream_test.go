package api

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/pkg/stdcopy"
)

func TestCutIsReportedWhereverItFalls(t *testing.T) {
	var stream bytes.Buffer
	for _, text := range []string{"first", "second"} {
		_, _ = io.WriteString(stdcopy.NewStdWriter(&stream, stdcopy.Stdout), text)
	}
	for length := range stream.Len() + 1 {
		var sent, stdout bytes.Buffer
		frames := &frameWriter{client: &sent}
		for piece := range slices.Chunk(stream.Bytes()[:length], 3) {
			_, _ = frames.Write(piece)
		}
		frames.end(true)
		_, err := stdcopy.StdCopy(&stdout, io.Discard, &sent)
		wholeFrames := slices.Contains([]string{"", "first", "firstsecond"}, stdout.String())
		if err == nil || !strings.Contains(err.Error(), cutMessage) || !wholeFrames {
			t.Errorf("cut after %d bytes: got %q and %v", length, &stdout, err)
		}
	}
}

func TestTerminalOutputIsNotHeldBack(t *testing.T) {
	var sent bytes.Buffer
	frames := &frameWriter{client: &sent}
	_, _ = frames.Write([]byte("$"))
	frames.end(true)
	if sent.String() != "$" {
		t.Errorf("sent %q", &sent)
	}
}
