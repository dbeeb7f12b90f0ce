package worker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// frameKind is the first byte of a frame. A big-endian uint32 length and the payload follow it.
type frameKind byte

const (
	// frameReady is a worker's first frame.
	frameReady frameKind = iota + 1
	// frameRequest starts a job, and frameResult ends it.
	frameRequest
	frameResult
	// frameCall is a job's call to the parent, which responds with frameReply.
	frameCall
	frameReply
)

// pipeBytes is the default capacity of a pipe on Linux.
const pipeBytes = 64 << 10

var errFrameTooLarge = errors.New("the frame is too large")

// writeFrame writes a frame whose payload is the concatenation of parts.
func writeFrame(writer io.Writer, kind frameKind, parts ...[]byte) error {
	length := sumLengths(parts)
	header := binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(length))
	buffered := bufio.NewWriterSize(writer, min(len(header)+length, pipeBytes))
	// Flush returns the first error of a write.
	_, _ = buffered.Write(header)
	for _, part := range parts {
		_, _ = buffered.Write(part)
	}
	return buffered.Flush()
}

func sumLengths(parts [][]byte) int {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	return length
}

// readFrame returns errFrameTooLarge, without allocating, for a payload of more than maxBytes.
func readFrame(reader io.Reader, maxBytes int64) (frameKind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil {
		return 0, nil, err
	}
	length := int64(binary.BigEndian.Uint32(header[1:]))
	if length > maxBytes {
		return 0, nil, errFrameTooLarge
	}
	payload := make([]byte, length)
	_, err := io.ReadFull(reader, payload)
	return frameKind(header[0]), payload, err
}
