package dict

import "unsafe"

// MaxLookahead is the most keys that LookAhead takes.
const MaxLookahead = 16

// LookAhead brings what finding the keys will need into the processor's cache,
// and appends the values that they probably have to likely. It takes each step
// for all the keys together, so that their cache misses overlap.
//
// The byte that it returns means nothing, but keeps the reads from being
// optimised away.
func (d *Dict[V]) LookAhead(likely []V, keys [][]byte) (_ []V, touched byte) {
	if d.Len() == 0 {
		return likely, 0
	}
	var (
		hashes  [MaxLookahead]uint32
		entries [MaxLookahead]*entry[V]
	)
	for i, key := range keys {
		hashes[i] = d.hash(unsafe.String(unsafe.SliceData(key), len(key))) // hash does not keep the string
	}
	for _, hash := range hashes[:len(keys)] {
		slots := d.slots.segmentOf(hash).slots
		touched += byte(slots[home(slots, hash)].hash)
	}
	found := entries[:0]
	for _, hash := range hashes[:len(keys)] {
		slots := d.slots.segmentOf(hash).slots
		for p := home(slots, hash); slots[p].taken(); p = next(slots, p) {
			if slots[p].hash == hash {
				found = append(found, d.at(slots[p].index()))
				break
			}
		}
	}
	for _, e := range found {
		likely = append(likely, e.value)
		if e.key != "" {
			touched += e.key[0]
		}
	}
	return likely, touched
}
