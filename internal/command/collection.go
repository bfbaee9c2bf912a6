package command

import (
	"iter"
	"math"
	"math/rand/v2"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
	"github.com/millrace/millrace/internal/state/members"
)

// What the commands on hashes, sets and sorted sets share.

// shrank is changed for a key that has lost members, and goes with the last one.
func (c *Call) shrank(o *keyspace.Object, left int, class config.Events, event string) {
	if c.changed(o, class, event); left == 0 {
		c.delete(o)
	}
}

// clearDestination ends a command such as SINTERSTORE whose result is empty.
func (c *Call) clearDestination(key []byte) {
	c.deleteIfExists(key)
	c.Out.Int(0)
}

// countSuccesses calls try for each argument in turn, and counts its successes.
func countSuccesses(args [][]byte, try func([]byte) bool) int {
	n := 0
	for _, arg := range args {
		if try(arg) {
			n++
		}
	}
	return n
}

// startPairs starts an array of n members, each with its value or score if
// paired is set. startPair then starts each of those: only RESP3 nests them.
func (c *Call) startPairs(n int, paired bool) {
	if paired && !c.Out.RESP3 {
		n *= 2
	}
	c.Out.Array(n)
}

func (c *Call) startPair() {
	if c.Out.RESP3 {
		c.Out.Array(2)
	}
}

// parseOptionalCount reads the count of SPOP or ZPOPMIN, which is 1 if absent.
func (c *Call) parseOptionalCount() (int, error) {
	switch len(c.Args) {
	case 2:
		return 1, nil
	case 3:
		count, err := parseIntAtLeast(c.Args[2], 0, errNotPositive)
		return int(count), err
	}
	return 0, errSyntax
}

// A sample is what SRANDMEMBER and its kin ask for.
type sample struct {
	count  int  // if negative, members may repeat
	single bool // the reply is one member, not an array
	paired bool
}

// parseSample reads "[count [pairOption]]". An empty pairOption allows none.
func (c *Call) parseSample(pairOption string) (sample, error) {
	if len(c.Args) == 2 {
		return sample{count: 1, single: true}, nil
	}
	paired := len(c.Args) > 3
	if paired && pairOption == "" {
		return sample{}, errSyntax
	}
	count, err := parseIntBetween(c.Args[2], -math.MaxInt64, math.MaxInt64)
	switch {
	case err != nil:
		return sample{}, err
	case paired && (len(c.Args) > 4 || !is(c.Args[3], pairOption)):
		return sample{}, errSyntax
	case paired && max(count, -count) > math.MaxInt64/2:
		return sample{}, resp.Error("ERR value is out of range")
	}
	return sample{count: int(count), paired: paired}, nil
}

// writeSample replies with picks among size members, each written by write.
func (c *Call) writeSample(s sample, size int, write func(index int)) error {
	const leastBytesEach = len("$0\r\n\r\n")
	switch {
	case size == 0 && s.single:
		c.Out.Null()
	case size == 0:
		c.Out.Array(0)
	case s.single:
		write(randomIndex(size))
	case s.count >= 0:
		c.startPairs(min(s.count, size), s.paired)
		for i := range distinctIndexes(s.count, size) {
			write(i)
		}
	case -s.count > c.engine.config.MaxReplySize/leastBytesEach:
		return errReplyTooBig
	default:
		c.startPairs(-s.count, s.paired)
		for range -s.count {
			write(randomIndex(size))
		}
	}
	return nil
}

func randomIndex(size int) int { return rand.IntN(size) } // picks guard no secret

// distinctIndexes yields count random indexes below size, or all in order if
// there are no more than that.
func distinctIndexes(count, size int) iter.Seq[int] {
	return func(yield func(int) bool) {
		if count >= size {
			for i := 0; i < size && yield(i); i++ {
			}
			return
		}
		if count > size/16 { // then all the indexes cost less than a map of some
			for _, i := range rand.Perm(size)[:count] {
				if !yield(i) {
					return
				}
			}
			return
		}
		// A Fisher-Yates shuffle of 0..size-1 that stores only what has moved.
		moved := map[int]int{}
		at := func(i int) int {
			if index, ok := moved[i]; ok {
				return index
			}
			return i
		}
		for i := range count {
			j := i + randomIndex(size-i)
			if !yield(at(j)) {
				return
			}
			moved[j] = at(i)
		}
	}
}

// A memberScan is one step of HSCAN, SSCAN or ZSCAN.
type memberScan struct {
	scanOptions
	cursor  uint64
	out     *resp.Writer
	written int
}

// offer adds a member to the reply if it matches, and reports whether it does.
func (s *memberScan) offer(member []byte) bool {
	matches := s.matches(members.Borrow(member))
	if matches {
		s.write(member)
	}
	return matches
}

func (s *memberScan) write(element []byte) {
	s.out.Bulk(element)
	s.written++
}

// scanMembers runs step, which returns the next cursor, on a key of that kind.
func (c *Call) scanMembers(kind keyspace.Kind, step func(*keyspace.Object, *memberScan) uint64) error {
	cursor, err := parseScanCursor(c.Args[2])
	if err != nil {
		return err
	}
	o, mark := c.DB.Lookup(c.Args[1]), c.Out.Mark()
	if !o.Exists() {
		c.finishScan(mark, 0, 0)
		return nil
	}
	if o.Kind() != kind {
		return keyspace.ErrWrongType
	}
	options, err := c.parseScanOptions(c.Args[3:])
	if err != nil {
		return err
	}
	s := memberScan{scanOptions: options, cursor: cursor, out: c.Out}
	next := step(o, &s)
	c.finishScan(mark, s.written, next)
	return nil
}

// indexRange returns the first index and the number of elements from start to
// stop, both included, which count from the end if negative.
func indexRange(start, stop int64, length int) (first, n int) {
	if start < 0 {
		start = max(start+int64(length), 0)
	}
	if stop < 0 {
		stop += int64(length)
	}
	if stop = min(stop, int64(length)-1); start > stop {
		return 0, 0
	}
	return int(start), int(stop - start + 1)
}
