package text

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"math/bits"
)

// Bit reports whether bit i is set. Bit 0 is the highest of the first byte, and
// bits past the end are clear.
func Bit(data []byte, i int64) bool {
	return i/8 < int64(len(data)) && data[i/8]&(0x80>>(i%8)) != 0
}

// CountBits counts the set bits from first to last, which both lie within data.
func CountBits(data []byte, first, last int64) int64 {
	data = data[first/8 : last/8+1]
	count := -bits.OnesCount8(data[0]>>(8-first%8)) - bits.OnesCount8(data[len(data)-1]<<(last%8+1))
	ones := func(word []byte) int { return bits.OnesCount64(binary.LittleEndian.Uint64(word)) }
	for ; len(data) > 64; data = data[64:] {
		count += ones(data) + ones(data[8:]) + ones(data[16:]) + ones(data[24:]) +
			ones(data[32:]) + ones(data[40:]) + ones(data[48:]) + ones(data[56:])
	}
	for ; len(data) >= 8; data = data[8:] {
		count += ones(data)
	}
	for _, b := range data {
		count += bits.OnesCount8(b)
	}
	return int64(count)
}

// FindBit returns the first bit from first to last that has the given value, or -1.
func FindBit(data []byte, value bool, first, last int64) int64 {
	var withoutValue uint64
	if !value {
		withoutValue = ^withoutValue
	}
	for i := first; i <= last; {
		switch {
		case i%8 == 0 && last-i >= 64 && binary.LittleEndian.Uint64(data[i/8:]) == withoutValue:
			i += 64 + 8*repeats(data[i/8:last/8])
		case Bit(data, i) == value:
			return i
		default:
			i++
		}
	}
	return -1
}

// repeats returns a number of bytes after data's first word that only repeat it.
// Comparing data with itself, a word later, takes vector instructions.
func repeats(data []byte) (n int64) {
	const stride = 1024
	for ; len(data) >= 8+stride && bytes.Equal(data[:stride], data[8:8+stride]); data = data[stride:] {
		n += stride
	}
	return n
}

// A BitOp is a way to combine bitmaps.
type BitOp int

// The operations of BITOP. "The rest" are the sources after the first.
const (
	And BitOp = iota
	Or
	Xor
	Not
	Diff  // set in the first and in none of the rest
	Diff1 // set in any of the rest but not in the first
	AndOr // set in the first and in any of the rest
	One   // set in exactly one
)

// Combine applies op to one or more sources, as if zeros made them equally long.
func Combine(op BitOp, sources [][]byte) []byte {
	length := 0
	for _, source := range sources {
		length = max(length, len(source))
	}
	// The merges work on whole words.
	result := make([]byte, (length+7)&^7)
	first, rest := sources[0], sources[1:]
	switch op {
	case And:
		copy(result, first)
		for _, source := range rest {
			merge(result, source, keep{both: all})
			clear(result[len(source):])
		}
	case Or:
		union(result, sources)
	case Xor:
		for _, source := range sources {
			subtle.XORBytes(result, result, source)
		}
	case Not:
		subtle.XORBytes(result, first, bytes.Repeat([]byte{0xff}, length))
	case Diff, AndOr:
		union(result, rest)
		if op == Diff {
			merge(result, first, keep{source: all})
		} else {
			merge(result, first, keep{both: all})
		}
		clear(result[len(first):])
	case Diff1:
		union(result, rest)
		merge(result, first, keep{result: all})
	case One:
		seen := make([]byte, len(result))
		for _, source := range sources {
			keepSingles(result, seen, source)
		}
	}
	return result[:length]
}

func union(result []byte, sources [][]byte) {
	for _, source := range sources {
		merge(result, source, keep{all, all, all})
	}
}

// keepSingles adds source to the bits seen so far, and to those seen just once.
func keepSingles(once, seen, source []byte) {
	for i := 0; i < len(source); i += 8 {
		word, before := wordAt(source, i), wordAt(seen, i)
		binary.LittleEndian.PutUint64(once[i:], wordAt(once, i)&^word|word&^before)
		binary.LittleEndian.PutUint64(seen[i:], before|word)
	}
}

// A keep says which bits a merge leaves set, by where they were set. Each field is 0 or all.
type keep struct{ both, result, source uint64 }

const all = 1<<64 - 1

func (k keep) of(result, source uint64) uint64 {
	return result&source&k.both | result&^source&k.result | source&^result&k.source
}

// merge combines each word of source into the matching word of result.
func merge(result, source []byte, k keep) {
	for ; len(source) > 8 && len(result) > 8; result, source = result[8:], source[8:] {
		binary.LittleEndian.PutUint64(result, k.of(binary.LittleEndian.Uint64(result), binary.LittleEndian.Uint64(source)))
	}
	if len(source) > 0 {
		binary.LittleEndian.PutUint64(result, k.of(wordAt(result, 0), wordAt(source, 0)))
	}
}

// wordAt reads eight bytes, with zeros past the end.
func wordAt(data []byte, i int) uint64 {
	if len(data)-i >= 8 {
		return binary.LittleEndian.Uint64(data[i:])
	}
	var word [8]byte
	copy(word[:], data[i:])
	return binary.LittleEndian.Uint64(word[:])
}
