package store

import (
	"encoding/binary"
	"slices"

	"github.com/millrace/millrace/internal/state/checkpoint"
)

// The first byte of a Pebble key says what it holds. Numbers are big-endian.
//
//	'b' volume(8) start(8) from(8)   a piece of a block
//	'p'                              the metadata of the last batch
//	'r' key                          a record
const (
	piecePrefix    = 'b'
	metadataPrefix = 'p'
	recordPrefix   = 'r'

	pieceKeyLen = 1 + 3*8
)

// A span is the keys from start up to, but not including, end.
type span struct {
	start, end []byte
}

// prefixSpan covers the keys whose first byte is between first and last.
func prefixSpan(first, last byte) span {
	return span{[]byte{first}, []byte{last + 1}}
}

// recordSpan covers the records from start up to end.
func recordSpan(start, end []byte) span {
	both := slices.Concat([]byte{recordPrefix}, start, []byte{recordPrefix}, end)
	return span{both[: 1+len(start) : 1+len(start)], both[1+len(start):]}
}

// piecesSpan covers the pieces of one block.
func piecesSpan(key checkpoint.BlockKey) span {
	return span{appendBlockKey(nil, key.Volume, key.Start), appendBlockKey(nil, key.Volume, key.Start+1)}
}

func appendBlockKey(dst []byte, volume, start uint64) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, piecePrefix), volume)
	return binary.BigEndian.AppendUint64(dst, start)
}

func appendPieceKey(dst []byte, key checkpoint.BlockKey, from uint64) []byte {
	return binary.BigEndian.AppendUint64(appendBlockKey(dst, key.Volume, key.Start), from)
}

// successor returns the least key after key, in new memory.
func successor(key []byte) []byte { return slices.Concat(key, []byte{0}) }
