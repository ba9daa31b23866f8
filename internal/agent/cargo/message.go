package cargo

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"time"
)

// The streams of a message. All but the first are as in the engine's frames.
const (
	terminal = iota
	stdout
	stderr
	engineError
)

const (
	frameHeaderSize = 8
	// maxMessage is well above the 16 KiB at which an engine divides a line.
	maxMessage = 1 << 20
)

// message is an entry of a log: a line, or a part of a long one. On the way and on the disk, it has the frame that an
// engine gives it when asked for timestamps and details.
type message struct {
	stream byte
	time   time.Time
	// text is "STAMP DETAILS LINE". The other fields are slices of it, and the first two end with their space.
	text, stamp, details, line []byte
}

// messages ends with the first error. A message is valid only until the next one is read.
type messages = iter.Seq2[message, error]

func parseMessage(stream byte, text []byte) (m message, err error) {
	fields := bytes.SplitAfterN(text, []byte(" "), 3)
	if stream < engineError && len(fields) == 3 {
		m = message{stream: stream, text: text, stamp: fields[0], details: fields[1], line: fields[2]}
		if m.time, err = time.Parse(time.RFC3339Nano+" ", string(m.stamp)); err == nil {
			return m, nil
		}
	}
	return m, fmt.Errorf("%.200q is no entry of a log", text)
}

func appendFrameHeader(to []byte, stream byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(to, stream, 0, 0, 0), uint32(size))
}

func writeMessages(w io.Writer, all messages) error {
	var frame []byte
	for m, err := range all {
		if err != nil {
			return err
		}
		frame = append(appendFrameHeader(frame[:0], m.stream, len(m.text)), m.text...)
		if _, err := w.Write(frame); err != nil {
			return err
		}
	}
	return nil
}

// readFrames reads messages that each have a frame.
func readFrames(r io.Reader) messages {
	split := func(data []byte, _ bool) (int, error) {
		if len(data) < frameHeaderSize {
			return 0, nil
		}
		if size := frameHeaderSize + int64(binary.BigEndian.Uint32(data[4:])); size <= int64(len(data)) {
			return int(size), nil
		}
		return 0, nil
	}
	return scan(r, split, func(frame []byte) (message, error) { return parseMessage(frame[0], frame[frameHeaderSize:]) })
}

var stampPattern = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(Z|[+-]\d\d:\d\d) `)

// readTerminal reads the messages of a container that has a terminal. They have no frames, and one need not end with a
// newline, so it may be only the next one's timestamp that ends it. Since a container can print timestamps too, plain
// has the same log without the engine's.
func readTerminal(stamped, plain io.Reader) messages {
	printed := bufio.NewReaderSize(plain, maxMessage)
	split := func(data []byte, atEOF bool) (int, error) {
		if newline := bytes.IndexByte(data, '\n'); newline >= 0 {
			data, atEOF = data[:newline+1], true
		}
		m, err := parseMessage(terminal, data)
		if err != nil && !atEOF {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		length := len(m.line)
		stamps := stampPattern.FindAllIndex(m.line, -1)
		if i := slices.IndexFunc(stamps, func(at []int) bool {
			ahead, _ := printed.Peek(at[1]) // If it is short, the timestamp is not in it.
			return !bytes.Equal(ahead, m.line[:at[1]])
		}); i >= 0 {
			length = stamps[i][0]
		} else if !atEOF {
			return 0, nil
		}
		if _, err := printed.Discard(length); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		return len(m.stamp) + len(m.details) + length, nil
	}
	return scan(stamped, split, func(text []byte) (message, error) { return parseMessage(terminal, text) })
}

// scan divides a stream into messages. Split returns the length of the first one in data, or 0 if it needs more.
func scan(r io.Reader, split func(data []byte, atEOF bool) (int, error), parse func([]byte) (message, error)) messages {
	return func(yield func(message, error) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Buffer(make([]byte, bufferSize), maxMessage)
		scanner.Split(func(data []byte, atEOF bool) (n int, token []byte, err error) {
			if len(data) == 0 {
				return 0, nil, nil
			}
			if n, err = split(data, atEOF); n > 0 {
				token = data[:n]
			} else if err == nil && atEOF {
				err = io.ErrUnexpectedEOF
			}
			return n, token, err
		})
		for scanner.Scan() {
			if m, err := parse(scanner.Bytes()); !yield(m, err) || err != nil {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(message{}, err)
		}
	}
}

func count(all messages) (n int, err error) {
	for _, err := range all {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}
