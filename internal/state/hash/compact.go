package hash

import (
	"slices"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/members"
)

const (
	// Within these two limits Redis shows fields in order, so we must too.
	maxCompactFields = 512
	maxShortLen      = 64
	// A job's hash has few fields, but long ones. Up to this many bytes it stays
	// compact all the same, which makes it one record to save.
	maxCompactSize = 4096
)

// compact keeps fields in the order of Redis's listpack: those that expire
// come first, earliest first, and the others follow as they were added.
type compact struct {
	pairs       members.Packed // fields and values alternate
	expiries    []int64        // of the first len(expiries) fields
	hadLongText bool
	hadExpiry   bool
}

func (c *compact) count() int             { return c.pairs.Len() / 2 }
func (c *compact) memory() int            { return c.pairs.Memory() + 8*cap(c.expiries) }
func (c *compact) index(field []byte) int { return c.pairs.Index(field, 2) >> 1 } // unlike a division, the shift keeps -1
func (c *compact) nextExpiry() int64      { return c.expiryAt(0) }
func (c *compact) firstToExpire() int     { return 0 }

func (c *compact) at(i int) (field, value []byte) { return c.pairs.At(2 * i), c.pairs.At(2*i + 1) }

func (c *compact) expiryAt(i int) int64 {
	if i < len(c.expiries) {
		return c.expiries[i]
	}
	return 0
}

// admit reports whether the hash can stay compact once the field, which has
// index i or is new, has this value.
func (c *compact) admit(i int, field, value []byte) bool {
	c.hadLongText = c.hadLongText || max(len(field), len(value)) > maxShortLen
	count, size := c.count()+1, c.pairs.Size()+len(field)+len(value)
	if i >= 0 {
		_, old := c.at(i)
		count, size = count-1, size-len(field)-len(old)
	}
	return count <= maxCompactFields && (!c.hadLongText || size <= maxCompactSize)
}

func (c *compact) add(field, value []byte) {
	c.pairs.Append(field)
	c.pairs.Append(value)
}

func (c *compact) setValue(i int, value []byte) { c.pairs.Replace(2*i+1, value) }

func (c *compact) setExpiry(i int, expiry int64) {
	c.dropExpiry(i)
	to := c.count() - 1
	if expiry != 0 {
		to, _ = slices.BinarySearch(c.expiries, expiry)
		c.expiries, c.hadExpiry = slices.Insert(c.expiries, to, expiry), true
	}
	switch {
	case to < i:
		c.pairs.Move(2*i, 2*to)
		c.pairs.Move(2*i+1, 2*to+1)
	case to > i:
		c.pairs.Move(2*i+1, 2*to+1)
		c.pairs.Move(2*i, 2*to)
	}
}

func (c *compact) dropExpiry(i int) {
	if i < len(c.expiries) {
		c.expiries = slices.Delete(c.expiries, i, i+1)
	}
}

func (c *compact) deleteAt(i int) {
	c.dropExpiry(i)
	c.pairs.Delete(2*i + 1)
	c.pairs.Delete(2 * i)
}

func (c *compact) clone() compact {
	clone := *c
	clone.pairs, clone.expiries = c.pairs.Clone(), slices.Clone(c.expiries)
	return clone
}

func (c *compact) save(head *codec.Writer) {
	c.pairs.Save(head)
	head.Bool(c.hadLongText).Bool(c.hadExpiry).Size(len(c.expiries))
	for _, expiry := range c.expiries {
		head.Int(expiry)
	}
}

func (c *compact) load(head *codec.Reader) {
	c.pairs.Load(head)
	c.hadLongText, c.hadExpiry = head.Bool(), head.Bool()
	for range head.Count() {
		c.expiries = append(c.expiries, ReadExpiry(head))
	}
	head.Require(c.pairs.Len()%2 == 0 && len(c.expiries) <= c.count() && slices.IsSorted(c.expiries) && !slices.Contains(c.expiries, 0))
}
