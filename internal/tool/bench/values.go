package bench

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"sync"
)

// corpus returns the text that values are cut from: JSON records with fixed names and random values.
// It is far longer than any server's compression window, so values compress as such records do.
var corpus = sync.OnceValue(func() []byte {
	const size = 1 << 20
	random := rand.New(rand.NewPCG(1, 2))
	cities := []string{"Lisbon", "Oslo", "Nairobi", "Osaka", "Quito", "Toronto", "Pune", "Perth", "Lyon", "Accra"}
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, `{"sku":"%c%c-%05d","qty":%d,"price":%d.%02d,"city":"%s"}`,
			'A'+random.IntN(26), 'A'+random.IntN(26), random.IntN(100_000), 1+random.IntN(12),
			random.IntN(500), random.IntN(100), cities[random.IntN(len(cities))])
	}
	return text
})

// eventTypes are of one length, as everything in a template must be.
var eventTypes = [...]string{"order.created", "order.updated", "order.shipped", "payment.taken"}

// values fills the slots of templates. The seed depends only on how many runs a session has had, so
// servers under comparison get the same data.
type values struct {
	random   rand.PCG
	items    uint64
	sequence uint32
	chosen   uint32 // the last item or ID that was picked at random
	text     []byte // what is left of the corpus
}

// A placeholder stands for a fixed number of bytes that differ from request to request.
type placeholder struct {
	width int
	fill  func(v *values, dst []byte)
}

// placeholders returns them by name, for entries and values of the given size.
func placeholders(size int) map[string]placeholder {
	return map[string]placeholder{
		// Names: one of Params.Items at random, that one again, each in rotation, and one never used.
		"{item}":      {hexWidth, func(v *values, dst []byte) { putHex(dst, v.choose()) }},
		"{same-item}": {hexWidth, func(v *values, dst []byte) { putHex(dst, v.chosen) }},
		"{each}":      {hexWidth, func(v *values, dst []byte) { putHex(dst, v.next()%uint32(v.items)) }},
		"{unique}":    {hexWidth, func(v *values, dst []byte) { putHex(dst, v.next()) }},

		// Stream IDs: one above all that this stage has used, one of the first Params.Items of those
		// at random, that one again, and each of them once but out of order.
		"{id}":          {idWidth, func(v *values, dst []byte) { putDecimal(dst, lowestID+v.next()) }},
		"{any-id}":      {idWidth, func(v *values, dst []byte) { putDecimal(dst, lowestID+v.choose()) }},
		"{same-id}":     {idWidth, func(v *values, dst []byte) { putDecimal(dst, lowestID+v.chosen) }},
		"{shuffled-id}": {idWidth, (*values).putShuffledID},

		// Random content. A payload is as much text as brings an entry to its size.
		"{number}":  {numberWidth, (*values).putNumber},
		"{trace}":   {2 * hexWidth, (*values).putTrace},
		"{degrees}": {len("12.") + numberWidth, (*values).putDegrees},
		"{event}":   {len(eventTypes[0]), (*values).putEventType},
		"{value}":   {max(size, 1), (*values).putText},
		"{payload}": {max(size-entryOverhead, 1), (*values).putText},
	}
}

func (v *values) putShuffledID(dst []byte) {
	putDecimal(dst, lowestID+uint32(uint64(v.next())*shuffleStride%v.items))
}

func (v *values) putNumber(dst []byte) {
	putDecimal(dst, uint32(v.random.Uint64()>>32*900_000>>32)+100_000)
}

// putDegrees writes a longitude or a latitude, in a square of about 100 km.
func (v *values) putDegrees(dst []byte) { v.putNumber(dst[copy(dst, "12."):]) }

func (v *values) putEventType(dst []byte) {
	copy(dst, eventTypes[v.random.Uint64()%uint64(len(eventTypes))])
}

func (v *values) putTrace(dst []byte) {
	n := v.random.Uint64()
	putHex(dst, uint32(n))
	putHex(dst[hexWidth:], uint32(n>>32))
}

func (v *values) putText(dst []byte) {
	for len(dst) > 0 {
		if len(v.text) == 0 {
			v.text = corpus()
		}
		n := copy(dst, v.text)
		dst, v.text = dst[n:], v.text[n:]
	}
}

func (v *values) next() uint32 {
	v.sequence++
	return v.sequence - 1
}

func (v *values) choose() uint32 {
	v.chosen = uint32(v.random.Uint64() >> 32 * v.items >> 32)
	return v.chosen
}

const (
	hexWidth = 8
	lowestID = 1_000_000_000
	idWidth  = len("1000000000")
	// shuffleStride is a prime above any Params.Items, so its multiples meet each remainder once.
	shuffleStride = 2_654_435_761
)

func putDecimal(dst []byte, n uint32) {
	for i := range dst {
		dst[len(dst)-1-i], n = byte('0'+n%10), n/10
	}
}

func putHex(dst []byte, n uint32) {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], n)
	hex.Encode(dst, raw[:])
}
