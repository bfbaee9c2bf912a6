package store

import (
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A stored piece is one of these bytes, then its content.
const (
	pieceRaw = 0
	pieceS2  = 1
)

// minCompressedBytes is the size below which a piece has too little to repeat.
const minCompressedBytes = 128

var errMalformedPiece = errors.New("malformed piece")

// encodePiece returns the stored form of piece, in buf if that is large enough.
func encodePiece(buf, piece []byte) []byte {
	if bound := s2.MaxEncodedLen(len(piece)); len(piece) >= minCompressedBytes && bound > 0 {
		buf = append(slices.Grow(buf[:0], 1+bound), pieceS2)
		if n := len(s2.Encode(buf[1:1+bound], piece)); n < len(piece) {
			return buf[:1+n]
		}
	}
	return append(append(buf[:0], pieceRaw), piece...)
}

// appendPiece appends the content of a stored piece to block.
func appendPiece(block, stored []byte) ([]byte, error) {
	if len(stored) == 0 || stored[0] > pieceS2 {
		return nil, errMalformedPiece
	}
	content := stored[1:]
	if stored[0] == pieceRaw {
		return append(block, content...), nil
	}
	n, err := s2.DecodedLen(content)
	if err != nil {
		return nil, errMalformedPiece
	}
	end := len(block)
	block = slices.Grow(block, n)[:end+n]
	if _, err := s2.Decode(block[end:], content); err != nil {
		return nil, errMalformedPiece
	}
	return block, nil
}
