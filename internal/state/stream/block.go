package stream

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/state/codec"
)

// A block's bytes are a sequence of runs. A run decodes by itself, so a block
// can be stored in pieces, and searched by hopping from header to header.
//
//	run    = size:u32 count:u8 ms:u64 seq:u64 entry...   size includes the header
//	entry  = id tag [size names] values                  id: ID.Encode against the one before
//	tag    = len(values)<<1 | 1 if names follow          else the names before apply
//	names  = count (size bytes)...
//	values = (size bytes)...                             none in a deleted entry's stub
//
// Fixed-width numbers are little-endian, and the others are varints.
const (
	runHeaderLen  = 21
	maxRunEntries = 32
	// A run takes no more entries from this size on, since it is the least that can be read alone.
	fullRunBytes = 16 << 10
	// maxEntryOverhead bounds what an entry takes beside its names and values.
	maxEntryOverhead = runHeaderLen + 5*binary.MaxVarintLen64
)

// A run is the bytes of a block from a run header on.
type run []byte

func (r run) size() int  { return int(binary.LittleEndian.Uint32(r)) }
func (r run) count() int { return int(r[4]) }
func (r run) firstID() ID {
	return ID{binary.LittleEndian.Uint64(r[5:]), binary.LittleEndian.Uint64(r[13:])}
}

func (r run) setExtent(size, count int) {
	binary.LittleEndian.PutUint32(r, uint32(size))
	r[4] = byte(count)
}

func appendRunHeader(dst []byte, first ID) []byte {
	dst = append(dst, 0, 0, 0, 0, 0)
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, first.Ms), first.Seq)
}

// A span is a range of a run's or a block's bytes.
type span struct {
	from, to uint32
}

func (s span) of(b []byte) []byte { return b[s.from:s.to] }

type decodedEntry struct {
	id            ID
	names, values span
}

// decode fills entries from the run, and returns how many it has.
func (r run) decode(entries *[maxRunEntries]decodedEntry) int {
	id, at := r.firstID(), runHeaderLen
	var names span
	for i := range r.count() {
		var msDelta, seq, tag, size uint64
		msDelta, at = uvarintAt(r, at)
		seq, at = uvarintAt(r, at)
		tag, at = uvarintAt(r, at)
		if tag&1 != 0 {
			size, at = uvarintAt(r, at)
			names = span{uint32(at), uint32(at) + uint32(size)}
			at = int(names.to)
		}
		id = id.plus(msDelta, seq)
		values := span{uint32(at), uint32(at) + uint32(tag>>1)}
		entries[i] = decodedEntry{id, names, values}
		at = int(values.to)
	}
	return r.count()
}

// uvarintAt is binary.Uvarint for checked input, and small enough to inline.
func uvarintAt(b []byte, at int) (n uint64, next int) {
	for shift := uint(0); ; shift += 7 {
		c := b[at]
		at++
		n |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return n, at
		}
	}
}

// takeRuns measures the leading runs of data, up to limit entries. It stops
// early at bytes that are not a whole run.
func takeRuns(data []byte, limit uint64) (size int, entries uint64) {
	for entries < limit && len(data)-size >= runHeaderLen {
		r := run(data[size:])
		if r.size() <= runHeaderLen || r.size() > len(r) || r.count() == 0 || r.count() > maxRunEntries {
			break
		}
		size += r.size()
		entries += uint64(r.count())
	}
	return size, entries
}

// A runWriter appends entries to the end of a block's bytes.
type runWriter struct {
	start, count uint32 // of the open run; count is 0 if there is none
	names        span
	namesVersion uint64
	previous     ID
}

// close makes the bytes written so far final. Until then the open run's
// header still changes.
func (w *runWriter) close() { w.count = 0 }

// append adds an entry. Entries with the same namesVersion, unless it is 0, must
// have the same names.
func (w *runWriter) append(data []byte, id ID, fields Fields, namesVersion uint64) []byte {
	if w.count == 0 || w.count == maxRunEntries || len(data)-int(w.start) >= fullRunBytes {
		*w = runWriter{start: uint32(len(data)), previous: id}
		data = appendRunHeader(data, id)
	}
	out := codec.Writer{Buf: data}
	id.Encode(&out, w.previous)
	if (namesVersion != 0 && namesVersion == w.namesVersion) || string(w.names.of(data)) == string(fields.Names) {
		out.Size(len(fields.Values) << 1)
	} else {
		out.Size(len(fields.Values)<<1 | 1).Bytes(fields.Names)
		w.names = span{uint32(len(out.Buf) - len(fields.Names)), uint32(len(out.Buf))}
	}
	data = append(out.Buf, fields.Values...)
	w.previous, w.namesVersion = id, namesVersion
	w.count++
	run(data[w.start:]).setExtent(len(data)-int(w.start), int(w.count))
	return data
}

// withoutDeleted returns the block with stubs in place of the deleted entries.
// Every entry keeps its position, and no two runs are joined.
func withoutDeleted(data []byte, deleted bitmap) []byte {
	var (
		out     []byte
		entries [maxRunEntries]decodedEntry
		ordinal int
	)
	for len(data) > 0 {
		var w runWriter
		for _, e := range entries[:run(data).decode(&entries)] {
			fields := Fields{e.names.of(data), e.values.of(data)}
			if deleted.has(ordinal) {
				fields = Fields{Names: w.names.of(out)}
			}
			out = w.append(out, e.id, fields, 0)
			ordinal++
		}
		data = data[run(data).size():]
	}
	return out
}
