package lua

import (
	"iter"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	wordSize       = 8
	maxIntegerSize = 32
)

// A structField is one item of a format, sized as on a 64-bit machine.
type structField struct {
	code      byte
	size      int // is 0 for s and c0, which take their size from the data
	alignment int
	bigEndian bool
}

// padding is how many bytes to skip if the field would start at offset.
func (field structField) padding(offset int) int {
	if field.size == 0 || field.code == 'c' {
		return 0
	}
	mask := min(field.size, field.alignment) - 1
	return (mask + 1 - offset&mask) & mask
}

// structFields parses the format in the first argument.
func (f frame) structFields() iter.Seq[structField] {
	return func(yield func(structField) bool) {
		format, field := untilNUL(f.stringArg(1)), structField{alignment: 1}
		for format != "" {
			f.spend(1)
			field.code, format = format[0], format[1:]
			switch field.code {
			case ' ':
			case '<', '>':
				field.bigEndian = field.code == '>'
			case '!':
				field.alignment = f.cutSize(&format, wordSize)
				if field.alignment == 0 || field.alignment&(field.alignment-1) != 0 {
					f.fail("alignment %d is not a power of 2", field.alignment)
				}
			default:
				field.size = f.fieldSize(field.code, &format)
				if !yield(field) {
					return
				}
			}
		}
	}
}

var fixedSizes = [256]int{'b': 1, 'B': 1, 'x': 1, 'h': 2, 'H': 2, 'f': 4, 'l': wordSize, 'L': wordSize, 'T': wordSize, 'd': wordSize}

func (f frame) fieldSize(code byte, format *string) int {
	switch code {
	case 'c':
		return f.cutSize(format, 1)
	case 'i', 'I':
		size := f.cutSize(format, 4)
		if size > maxIntegerSize {
			f.fail("integral size %d is larger than limit of %d", size, maxIntegerSize)
		}
		return size
	}
	return fixedSizes[code]
}

// checkCode rejects an unknown option. Only struct.size skips those instead.
func (f frame) checkCode(field structField) {
	if field.size == 0 && !strings.ContainsRune("sciI", rune(field.code)) {
		f.badArg(1, "invalid format option '"+string([]byte{field.code})+"'")
	}
}

func (f frame) cutSize(format *string, otherwise int) int {
	if *format == "" || !isDigit((*format)[0]) {
		return otherwise
	}
	size := 0
	for ; *format != "" && isDigit((*format)[0]); *format = (*format)[1:] {
		size = size*10 + int((*format)[0]-'0')
		if size > math.MaxInt32 {
			f.fail("integral size overflow")
		}
	}
	return size
}

func structPack(f frame) int {
	packed, arg := f.scratch[:0], 1
	f.stringArg(1)
	f.stack.Push(lua.LNil) // Redis reports the first missing value as nil.
	for field := range f.structFields() {
		f.checkCode(field)
		packed = append(packed, make([]byte, field.padding(len(packed)))...)
		if field.code == 'x' {
			packed = append(packed, 0)
			continue
		}
		arg++
		packed = f.appendField(packed, field, arg)
		f.checkSize(len(packed))
	}
	return f.scratchResult(packed)
}

func (f frame) appendField(dst []byte, field structField, arg int) []byte {
	var bits uint64
	switch field.code {
	case 's':
		return append(append(dst, f.stringArg(arg)...), 0)
	case 'c':
		text := f.stringArg(arg)
		if len(text) < field.size {
			f.badArg(arg+1, "string too short") // Redis counts one too far.
		}
		if field.size > 0 {
			text = text[:field.size]
		}
		return append(dst, text...)
	case 'f':
		bits = uint64(math.Float32bits(float32(f.numberArg(arg))))
	case 'd':
		bits = math.Float64bits(f.numberArg(arg))
	default:
		bits = truncateUnsigned(f.numberArg(arg))
	}
	return appendInteger(dst, bits, field.size, field.bigEndian)
}

func structUnpack(f frame) int {
	f.stringArg(1)
	data, offset := f.stringArg(2), f.optionalInt(3, 1)-1
	if offset == -1 {
		f.badArg(3, "offset must be 1 or greater")
	}
	if offset < 0 {
		offset = math.MaxInt32 // Redis reads it as unsigned.
	}
	args := f.argCount()
	for field := range f.structFields() {
		offset += field.padding(offset)
		f.checkData(data, offset+field.size)
		f.checkCode(field)
		switch {
		case field.code == 's':
			field.size = strings.IndexByte(data[offset:], 0) + 1
			if field.size == 0 {
				f.fail("unfinished string in data")
			}
		case field.code == 'c' && field.size == 0:
			size, ok := toNumber(f.stack.Get(-1))
			if !ok || f.argCount() == args {
				f.fail("format 'c0' needs a previous size")
			}
			f.stack.Pop(1)
			field.size = int(min(truncateUnsigned(size), math.MaxInt32))
			f.checkData(data, offset+field.size)
		}
		if field.code != 'x' {
			f.stack.Push(field.decode(data[offset:][:field.size]))
		}
		offset += field.size
	}
	return f.argCount() - args + f.results(lua.LNumber(offset+1))
}

func (f frame) checkData(data string, end int) {
	if end > len(data) {
		f.badArg(2, "data string too short")
	}
}

func (field structField) decode(data string) lua.LValue {
	switch bits := readInteger(data[:min(len(data), maxIntegerSize)], field.bigEndian); field.code {
	case 's':
		return lua.LString(data[:len(data)-1])
	case 'c':
		return lua.LString(data)
	case 'f':
		return lua.LNumber(math.Float32frombits(uint32(bits)))
	case 'd':
		return lua.LNumber(math.Float64frombits(bits))
	case 'b', 'h', 'i', 'l':
		return lua.LNumber(signExtend(bits, field.size))
	default:
		return lua.LNumber(bits)
	}
}

func structSize(f frame) int {
	size := 0
	for field := range f.structFields() {
		if field.code == 's' {
			f.badArg(1, "option 's' has no fixed size")
		}
		if field.code == 'c' && field.size == 0 {
			f.badArg(1, "option 'c0' has no fixed size")
		}
		size += field.padding(size) + field.size
	}
	return f.results(lua.LNumber(size))
}

func appendInteger(dst []byte, n uint64, width int, bigEndian bool) []byte {
	for range width {
		dst, n = append(dst, byte(n)), n>>8
	}
	if bigEndian {
		slices.Reverse(dst[len(dst)-width:])
	}
	return dst
}

func readInteger(data string, bigEndian bool) (n uint64) {
	for i := range len(data) {
		if !bigEndian {
			i = len(data) - 1 - i
		}
		n = n<<8 | uint64(data[i])
	}
	return n
}

func signExtend(n uint64, width int) int64 {
	unused := 8 * (wordSize - min(width, wordSize))
	return int64(n<<unused) >> unused
}
