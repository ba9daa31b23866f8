package tree

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A stream is cut into frames. Each starts with its length and the checksum of the whole stream up to its end, so the
// receiver never acts on damaged bytes. An empty frame is the trailer. In the frames, numbers are varints and a text
// follows its length:
//
//	stream  = version folder
//	folder  = {entry} opEnd meta xattrs
//	entry   = opFolder name folder | opFile name meta content xattrs | opLink name {name} ""
//	content = {length offset bytes} 0, for a regular file | target, for a symbolic link | nothing
//	xattrs  = {name value} ""
//
// A folder's metadata comes last, since new entries would change its times and inherit its default ACL.
const version = 1

const (
	opEnd = iota
	opFolder
	opFile // anything but a folder
	opLink // another name for a file, with the path of the first
)

const (
	headerSize = 8
	maxFrame   = 256 << 10 // small enough to stay in a core's cache from the read to the write
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the stream is damaged")
)

// An encoder writes a stream. It keeps its first error, and writes nothing after that.
type encoder struct {
	ctx   context.Context
	w     io.Writer
	frame []byte
	sum   uint32
	err   error
}

func newEncoder(ctx context.Context, w io.Writer) *encoder {
	return &encoder{ctx: ctx, w: w, frame: make([]byte, headerSize, headerSize+maxFrame)}
}

func (e *encoder) flush() {
	payload := e.frame[headerSize:]
	e.sum = crc32.Update(e.sum, castagnoli, payload)
	binary.BigEndian.PutUint32(e.frame, uint32(len(payload)))
	binary.BigEndian.PutUint32(e.frame[4:], e.sum)
	if e.err == nil {
		e.err = e.ctx.Err()
	}
	if e.err == nil {
		_, e.err = e.w.Write(e.frame)
	}
	e.frame = e.frame[:headerSize]
}

// next adds between 1 and n bytes to the stream, and returns them for the caller to fill.
func (e *encoder) next(n int64) []byte {
	if len(e.frame) == cap(e.frame) {
		e.flush()
	}
	start := len(e.frame)
	e.frame = e.frame[:start+int(min(n, int64(cap(e.frame)-start)))]
	return e.frame[start:]
}

func (e *encoder) numbers(numbers ...int64) {
	for _, n := range numbers {
		if cap(e.frame)-len(e.frame) < binary.MaxVarintLen64 {
			e.flush()
		}
		e.frame = binary.AppendVarint(e.frame, n)
	}
}

func (e *encoder) text(s string) {
	e.numbers(int64(len(s)))
	for s != "" {
		s = s[copy(e.next(int64(len(s))), s):]
	}
}

// close writes the last frame, and the trailer.
func (e *encoder) close() error {
	e.flush()
	e.flush()
	return e.err
}

// A decoder reads a stream. It keeps its first error, and returns zero values after that.
type decoder struct {
	ctx    context.Context
	r      io.Reader
	buffer []byte
	unread []byte
	sum    uint32
	err    error
}

func newDecoder(ctx context.Context, r io.Reader) *decoder {
	return &decoder{ctx: ctx, r: r, buffer: make([]byte, maxFrame)}
}

// require fails the stream unless ok, and reports whether it is still sound.
func (d *decoder) require(ok bool, otherwise string) bool {
	if !ok && d.err == nil {
		d.err, d.unread = fmt.Errorf("%w: %s", errDamaged, otherwise), nil
	}
	return d.err == nil
}

func (d *decoder) read(p []byte) bool {
	if d.err == nil {
		d.err = d.ctx.Err()
	}
	if d.err == nil {
		_, d.err = io.ReadFull(d.r, p)
	}
	if errors.Is(d.err, io.EOF) {
		d.err = io.ErrUnexpectedEOF
	}
	return d.err == nil
}

func (d *decoder) readFrame() {
	if !d.read(d.buffer[:headerSize]) {
		return
	}
	size, sum := binary.BigEndian.Uint32(d.buffer), binary.BigEndian.Uint32(d.buffer[4:])
	if d.require(size <= maxFrame, "a frame is too long") && d.read(d.buffer[:size]) {
		d.unread = d.buffer[:size]
		d.sum = crc32.Update(d.sum, castagnoli, d.unread)
		d.require(d.sum == sum, "its checksum is wrong")
	}
}

// next returns between 1 and n bytes, which are valid until the next call.
func (d *decoder) next(n int64) []byte {
	if len(d.unread) == 0 {
		d.readFrame()
		d.require(len(d.unread) > 0, "its trailer comes early")
	}
	p := d.unread[:min(n, int64(len(d.unread)))]
	d.unread = d.unread[len(p):]
	return p
}

// ReadByte is for binary.ReadVarint.
func (d *decoder) ReadByte() (byte, error) {
	if p := d.next(1); len(p) == 1 {
		return p[0], nil
	}
	return 0, d.err
}

func (d *decoder) number() int64 {
	n, err := binary.ReadVarint(d)
	if !d.require(err == nil, "a number is too long") {
		return 0
	}
	return n
}

func (d *decoder) text(limit int64) string {
	size := d.number()
	d.require(size >= 0 && size <= limit, "a name or a value is too long")
	var text []byte
	for d.err == nil && int64(len(text)) < size {
		text = append(text, d.next(size-int64(len(text)))...)
	}
	if d.err != nil {
		return ""
	}
	return string(text)
}

// close reads the trailer, and nothing beyond it.
func (d *decoder) close() error {
	if len(d.unread) == 0 {
		d.readFrame()
	}
	d.require(len(d.unread) == 0, "it goes on after the tree")
	return d.err
}
