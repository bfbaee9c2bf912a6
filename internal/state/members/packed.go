package members

import (
	"slices"

	"github.com/millrace/millrace/internal/state/codec"
)

// Packed is a short sequence of strings that lie end to end. Changes take
// linear time, and their arguments must not be views of the same Packed. The
// zero value is empty.
type Packed struct {
	text []byte
	ends []uint32
}

// Len returns the number of strings.
func (p *Packed) Len() int { return len(p.ends) }

// Size returns the total length of the strings.
func (p *Packed) Size() int { return len(p.text) }

// Memory returns the heap bytes held.
func (p *Packed) Memory() int { return cap(p.text) + 4*cap(p.ends) }

func (p *Packed) start(i int) int {
	if i == 0 {
		return 0
	}
	return int(p.ends[i-1])
}

// At returns the string with index i.
func (p *Packed) At(i int) []byte { return p.text[p.start(i):p.ends[i]:p.ends[i]] }

// Index returns the first multiple of stride at which s is found, or -1.
func (p *Packed) Index(s []byte, stride int) int {
	for i := 0; i < len(p.ends); i += stride {
		// Members tend to share a prefix, so the last byte rules out the most.
		start, end := p.start(i), int(p.ends[i])
		if end-start == len(s) && (len(s) == 0 || p.text[end-1] == s[len(s)-1]) && string(p.text[start:end]) == string(s) {
			return i
		}
	}
	return -1
}

// Grow makes room for more strings of the given total length.
func (p *Packed) Grow(strings, size int) {
	p.text, p.ends = slices.Grow(p.text, size), slices.Grow(p.ends, strings)
}

// Append adds s at the end.
func (p *Packed) Append(s []byte) {
	p.text = append(p.text, s...)
	p.ends = append(p.ends, uint32(len(p.text)))
}

// Insert adds s at index i.
func (p *Packed) Insert(i int, s []byte) {
	if i == p.Len() {
		p.Append(s)
		return
	}
	p.ends = slices.Insert(p.ends, i, uint32(p.start(i)))
	p.Replace(i, s)
}

// Replace puts s in the place of the string with index i.
func (p *Packed) Replace(i int, s []byte) {
	start, end := p.start(i), int(p.ends[i])
	p.text = slices.Replace(p.text, start, end, s...)
	if growth := uint32(len(s) - (end - start)); growth != 0 { // wraps around to shrink
		for ; i < len(p.ends); i++ {
			p.ends[i] += growth
		}
	}
}

// Delete removes the string with index i.
func (p *Packed) Delete(i int) {
	p.Replace(i, nil)
	p.ends = slices.Delete(p.ends, i, i+1)
}

// Move takes out the string with index from and puts it back at index to.
func (p *Packed) Move(from, to int) {
	var scratch [64]byte
	s := append(scratch[:0], p.At(from)...)
	p.Delete(from)
	p.Insert(to, s)
}

// Clone returns a copy that shares nothing.
func (p *Packed) Clone() Packed { return Packed{slices.Clone(p.text), slices.Clone(p.ends)} }

// Save writes the lengths and then the text.
func (p *Packed) Save(w *codec.Writer) {
	w.Size(p.Len())
	for i := range p.ends {
		w.Size(len(p.At(i)))
	}
	w.Bytes(p.text)
}

// Load reads what Save wrote. On a fault it leaves p empty.
func (p *Packed) Load(r *codec.Reader) {
	ends, end := make([]uint32, r.Count()), 0
	for i := range ends {
		end += r.Count()
		ends[i] = uint32(end)
	}
	text := r.Bytes()
	if len(text) != end {
		r.Fail()
		return
	}
	p.text, p.ends = slices.Clone(text), ends
}

// Touch reads the start of the memory that p points to, to have it cached.
func (p *Packed) Touch() byte {
	n := len(p.text)
	if n == 0 {
		return 0
	}
	return byte(p.ends[0]) + p.text[0] + p.text[min(n-1, 64)] + p.text[n-1]
}
