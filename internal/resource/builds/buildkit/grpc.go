package buildkit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
)

const (
	statusHeader = "Grpc-Status"
	// prefixSize is the size of what precedes each message: a flag for compression, and a length.
	prefixSize = 5
	// maxMessageSize is four times BuildKit's own limit.
	maxMessageSize = 64 << 20
)

// code is a gRPC status code, as it is sent.
type code string

const (
	ok                 code = "0"
	invalidArgument    code = "3"
	failedPrecondition code = "9"
	unavailable        code = "14"
)

// statusError is an error with a code other than failedPrecondition.
type statusError struct {
	code code
	error
}

// writeStatus reports an error in the headers, or in the trailers if prefix is http.TrailerPrefix.
func writeStatus(header http.Header, prefix string, err error) {
	status := failedPrecondition
	if coded, is := errors.AsType[*statusError](err); is {
		status = coded.code
	}
	header.Set(prefix+statusHeader, string(status))
	header.Set(prefix+"Grpc-Message", url.PathEscape(err.Error()))
}

// succeeded reports whether an answer has the status OK. Its body must have been read to the end.
func succeeded(resp *http.Response) bool {
	return code(cmp.Or(resp.Trailer.Get(statusHeader), resp.Header.Get(statusHeader))) == ok
}

// readAll reads a stream that has one message at most.
func readAll(stream io.ReadCloser) ([]byte, error) {
	return io.ReadAll(http.MaxBytesReader(nil, stream, prefixSize+maxMessageSize))
}

// readNext reads one message of a stream, with its prefix. It returns io.EOF if there is none.
func readNext(stream io.Reader) ([]byte, error) {
	data := make([]byte, prefixSize)
	if _, err := io.ReadFull(stream, data); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(data[1:])
	if size > maxMessageSize {
		return nil, fmt.Errorf("a message of %d bytes is too large", size)
	}
	data = slices.Concat(data, make([]byte, size))
	if _, err := io.ReadFull(stream, data[prefixSize:]); err != nil {
		return nil, fmt.Errorf("a message was cut short: %w", err)
	}
	return data, nil
}

// decode returns the only message of a stream.
func decode(stream []byte) (message, error) {
	switch {
	case len(stream) < prefixSize || int(binary.BigEndian.Uint32(stream[1:])) != len(stream)-prefixSize:
		return nil, errors.New("it is not one whole message")
	case stream[0] != 0:
		return nil, errors.New("it is compressed")
	}
	return parseMessage(stream[prefixSize:])
}

// peek returns a call's only message, and leaves it in the body to be passed on.
func peek(r *http.Request) (message, error) {
	stream, err := readAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(stream))
	request, malformed := decode(stream)
	if err := cmp.Or(err, malformed); err != nil {
		return nil, unreadable(err)
	}
	return request, nil
}

func unreadable(err error) error {
	return &statusError{invalidArgument, fmt.Errorf("Shoal cannot read the request: %w", err)}
}
