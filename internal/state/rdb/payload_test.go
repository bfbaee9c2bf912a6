package rdb

import (
	"bytes"
	"errors"
	"testing"

	"github.com/millrace/millrace/internal/state/stream"
)

const smallRoom = 1 << 20

// A string that claims too much is refused unread: its bytes here are no LZF.
func TestAStringIsNotUnpackedBeyondTheLimit(t *testing.T) {
	var w Writer
	compressed := bytes.Repeat([]byte{0xff}, smallRoom/10)
	w.byte(typeString)
	w.byte(stringCompressed)
	w.size(len(compressed))
	w.size(2 * smallRoom)
	payload := append(append(w.buffer, compressed...), make([]byte, payloadFooterBytes)...)
	if _, err := ParsePayload(payload, smallRoom); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
}

func TestSmallPayloadsOfLargeStreamsAreRefused(t *testing.T) {
	for name, shape := range map[string]struct{ entries, fields, nameBytes int }{
		"many fields":       {1, smallRoom / 64, 0},
		"long shared names": {1000, 1, 8 << 10},
	} {
		var w Writer
		var payload bytes.Buffer
		w.to = &payload
		pairs := make([][]byte, 2*shape.fields)
		pairs[0] = make([]byte, shape.nameBytes)
		var fields stream.Fields
		fields.Pack(pairs)
		w.byte(typeStream)
		w.size(1)
		n, last := node{names: fields.Names, entries: int64(shape.entries)}, stream.ID{Ms: uint64(shape.entries)}
		for ms := range last.Ms {
			w.entry(&n, stream.ID{Ms: ms + 1}, fields)
		}
		w.endNode(&n)
		w.size(shape.entries)
		w.id(last)
		w.size(0)
		w.raw(make([]byte, payloadFooterBytes))
		w.flush()
		if _, err := ParsePayload(payload.Bytes(), 64*smallRoom); err != nil {
			t.Errorf("%s, with room: %v", name, err)
		}
		if _, err := ParsePayload(payload.Bytes(), smallRoom); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
