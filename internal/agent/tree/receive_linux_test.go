package tree

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// A part writes a piece of a stream that Send might never write.
type part func(*encoder)

func numbers(n ...int64) part { return func(e *encoder) { e.numbers(n...) } }

func texts(texts ...string) part {
	return func(e *encoder) {
		for _, text := range texts {
			e.text(text)
		}
	}
}

func raw(p []byte) part {
	return func(e *encoder) {
		for rest := p; len(rest) > 0; {
			rest = rest[copy(e.next(int64(len(rest))), rest):]
		}
	}
}

func all(parts ...part) part {
	return func(e *encoder) {
		for _, p := range parts {
			p(e)
		}
	}
}

func owned(m meta) part {
	m.uid, m.gid = int64(os.Geteuid()), int64(os.Getegid())
	return func(e *encoder) { e.meta(m) }
}

func entry(name string, m meta, rest ...part) part {
	return all(numbers(opFile), texts(name), owned(m), all(rest...))
}

var (
	end     = all(numbers(opEnd), owned(meta{mode: unix.S_IFDIR | 0o755}), texts(""))
	oneByte = meta{mode: unix.S_IFREG | 0o666, size: 1}
)

func regular(name string) part {
	return entry(name, oneByte, numbers(1, 0), raw([]byte("x")), numbers(0), texts(""))
}

func symlink(name, target string) part {
	return entry(name, meta{mode: unix.S_IFLNK | 0o777}, texts(target, ""))
}

func folder(name string, entries ...part) part {
	return all(numbers(opFolder), texts(name), all(entries...), end)
}

func hardLink(path ...string) part {
	return all(numbers(opLink), texts("h"), texts(path...), texts(""))
}

func framed(parts ...part) []byte {
	var stream bytes.Buffer
	e := newEncoder(context.Background(), &stream)
	all(parts...)(e)
	_ = e.close() // a buffer takes everything
	return stream.Bytes()
}

var sound = all(folder("d", regular("f")), symlink("l", "d"), hardLink("d", "f"),
	entry("p", meta{mode: unix.S_IFIFO}, texts("")))

type badStream struct {
	entries part
	want    string
}

// badStreams are for a volume that has outside/file beside it.
func badStreams(outside string) map[string]badStream {
	toFile, toFolder := symlink("l", "../outside/file"), symlink("l", "../outside")
	return map[string]badStream{
		"dot dot":                  {folder("..", regular("new")), "a name is a path"},
		"dot":                      {folder("."), "a name is a path"},
		"a relative path":          {regular("../outside/new"), "a name is a path"},
		"an absolute path":         {regular(outside + "/new"), "a name is a path"},
		"a path through a link":    {all(toFolder, regular("l/new")), "a name is a path"},
		"a NUL":                    {regular("a\x00b"), "a name is a path"},
		"no name":                  {regular(""), "a name is empty"},
		"a file twice":             {all(regular("f"), regular("f")), "exists"},
		"a folder twice":           {all(folder("d"), folder("d")), "exists"},
		"a file over a link":       {all(toFile, regular("l")), "exists"},
		"a folder over a link":     {all(toFolder, folder("l", regular("new"))), "exists"},
		"a hard link upwards":      {hardLink("..", "outside", "file"), "a name is a path"},
		"a hard link by a path":    {hardLink(outside + "/file"), "a name is a path"},
		"a hard link through link": {all(toFolder, hardLink("l", "file")), "not a directory"},
		"a hard link to a folder":  {all(folder("d"), hardLink("d")), "not permitted"},
		"a hard link to nothing":   {hardLink(), "no such file"},
		"a mode for a link":        {entry("l", meta{mode: unix.S_IFLNK}, texts("../outside/file", "")), "its mode"},
		"a huge name":              {numbers(opFile, math.MaxInt64), "too long"},
		"a negative length":        {numbers(opFile, -1), "too long"},
		"a huge value":             {entry("f", oneByte, numbers(0), texts("user.a"), numbers(1<<40)), "too long"},
		"a huge number":            {raw(bytes.Repeat([]byte{0xff}, 11)), "too long"},
		"data beyond the size":     {entry("f", oneByte, numbers(math.MaxInt64, 1)), "outside its file"},
		"data before the start":    {entry("f", oneByte, numbers(1, -1)), "outside its file"},
		"an unknown entry":         {all(numbers(99), texts("f")), "no known kind"},
		"a folder as a file":       {entry("f", meta{mode: unix.S_IFDIR}), "no known kind"},
		"an early trailer":         {all(numbers(opFolder), texts("d")), "trailer comes early"},
		"more after the end":       {end, "goes on"},
		"a time that is not kept": {
			entry("f", meta{mode: unix.S_IFIFO, mtime: instant{0, 2e9}}, texts("")),
			`"/f": the file system cannot hold its modification time`,
		},
	}
}

// receiveBeside receives into a new volume, and checks that the folder beside it is untouched.
func receiveBeside(t *testing.T, stream func(outside string) []byte) error {
	t.Helper()
	dir := t.TempDir()
	volume, outside := dir+"/volume", dir+"/outside"
	must(t, os.Mkdir(volume, 0o755), os.Mkdir(outside, 0o755), write(outside+"/file", "kept"))
	before := snapshot(t, outside)
	err := Receive(t.Context(), volume, bytes.NewReader(stream(outside)))
	wantSame(t, before, snapshot(t, outside))
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("beside the volume there is now %v", entries)
	}
	return err
}

func TestReceiveTrustsNothing(t *testing.T) {
	for name, bad := range badStreams("") {
		t.Run(name, func(t *testing.T) {
			wantError(t, receiveBeside(t, func(outside string) []byte {
				return framed(numbers(version), badStreams(outside)[name].entries, end)
			}), bad.want)
		})
	}
}

func TestDepthIsBounded(t *testing.T) {
	dir := mount(t, "tmpfs", t.TempDir(), "tmpfs", 0, "")
	down := slices.Repeat([]part{all(numbers(opFolder), texts("d"))}, maxDepth+1)
	wantError(t, Receive(t.Context(), dir, bytes.NewReader(framed(numbers(version), all(down...)))), "folders deep")
	// What that has left does not stand in the way of the next try.
	must(t, Receive(t.Context(), dir, bytes.NewReader(framed(numbers(version), sound, end))))
}

func TestCutOrDamagedStreamFails(t *testing.T) {
	dir := t.TempDir()
	stream := framed(numbers(version), sound, (*encoder).flush, regular("last"), end)
	for i := range stream {
		if err := Receive(t.Context(), dir, bytes.NewReader(stream[:i])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: got %v", i, err)
		}
		damaged := slices.Clone(stream)
		damaged[i] ^= 1 << (i % 8)
		if Receive(t.Context(), dir, bytes.NewReader(damaged)) == nil {
			t.Errorf("damage at %d has passed", i)
		}
	}
	followed := bytes.NewReader(append(stream, "next"...))
	must(t, Receive(t.Context(), dir, followed))
	if followed.Len() != len("next") {
		t.Error("it has read beyond the stream")
	}
}

func TestOtherVersionChangesNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, write(dir+"/file", "x"))
	before := snapshot(t, dir)
	wantError(t, Receive(t.Context(), dir, bytes.NewReader(framed(numbers(version+1), end))), "version")
	wantSame(t, before, snapshot(t, dir))
}

// FuzzReceive frames its input, or the checksum would stop nearly all of it.
func FuzzReceive(f *testing.F) {
	payload := func(entries part) []byte {
		stream := framed(entries, end)
		return stream[headerSize : len(stream)-headerSize]
	}
	f.Add(payload(sound))
	for _, bad := range badStreams("../outside") {
		f.Add(payload(bad.entries))
	}
	f.Fuzz(func(t *testing.T, entries []byte) {
		if bytes.Contains(bytes.ReplaceAll(entries, []byte("../outside"), nil), []byte("/")) {
			t.Skip("should a check ever fail, a path must lead nowhere but into the test's own folder")
		}
		_ = receiveBeside(t, func(string) []byte { return framed(numbers(version), raw(entries)) })
	})
}
