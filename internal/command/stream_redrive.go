package command

import (
	"slices"

	"github.com/millrace/millrace/internal/acl"
	"github.com/millrace/millrace/internal/keyspace"
	"github.com/millrace/millrace/internal/resp"
	"github.com/millrace/millrace/internal/stream"
)

// A deadLetter is an entry of a dead-letter stream whose group still exists.
type deadLetter struct {
	id, originalID stream.ID
	source         keyspace.Stream
	group          keyspace.Group
}

// trailerArgs is the number of names and values that a dead letter adds to its original's.
const trailerArgs = 8

// defaultRedriveCount keeps other clients from waiting long for an XREDRIVE without COUNT.
const defaultRedriveCount = 10_000

// XREDRIVE passes over only so much that it cannot send back. Otherwise, naming the
// queue by mistake, or the letters of a group that is gone, would hold the server
// at every call while all of it is read.
const (
	maxStrayBytes    = 16 << 20
	strayOverhead    = 256
	errNoDeadLetters = resp.Error("ERR the stream begins with too many entries that are not dead letters")
	errOrphans       = resp.Error("ERR the stream begins with too many dead letters whose stream or group is gone")
)

func xredrive(c *Call) error {
	count, err := parseCountOption(c.Args[2:], 1, defaultRedriveCount)
	if err != nil {
		return err
	}
	dead, err := c.DB.Stream(c.Args[1])
	if err != nil || !dead.Exists() {
		c.Out.Int(0)
		return err
	}
	plan := c.newPlan()
	dead.Plan(plan, stream.After(stream.ID{}, count), c.maxInlineBytes(), true)
	if err := c.prefetch(plan); err != nil {
		return err
	}
	letters, err := c.surveyDeadLetters(dead, count)
	if err == nil {
		err = c.prefetch(c.planOriginals(letters))
	}
	if err != nil {
		return err
	}
	var cursor, originals stream.Cursor
	cursor.Open(dead.Stream)
	removal := deletion{stream: dead, cursor: &cursor}
	for i, letter := range letters {
		if i == 0 || letter.source != letters[i-1].source {
			originals.Open(letter.source.Stream)
		}
		if cursor.Find(letter.id) && c.redrive(letter, cursor.Fields(), &originals) {
			removal.remove(letter.id)
			// The dead-letter stream's own groups are done with it too.
			for i := range dead.Groups() {
				dead.GroupAt(i).Settle([]stream.ID{letter.id}, stream.DeletedPending)
			}
		}
	}
	removal.finish(c)
	c.Out.Int(removal.deleted)
	return nil
}

// surveyDeadLetters lists the oldest that can go back: up to count, and up to the
// size of one delivery. It fails if the user may not write where one would go.
func (c *Call) surveyDeadLetters(dead keyspace.Stream, count int) (letters []deadLetter, err error) {
	cursor, room := c.cursor(dead), c.engine.maxMoveBytes()
	var pairs [][]byte
	strays := 0
	for cursor.Select(stream.After(stream.ID{}, stream.NoLimit)); len(letters) < count && room > 0 && cursor.Next(); {
		pairs = cursor.Fields().AppendPairs(pairs[:0])
		key, group, id, isLetter := parseTrailer(pairs)
		refusal := errNoDeadLetters
		if isLetter {
			if err := c.authorizeKey(key, acl.Writes); err != nil {
				return nil, err
			}
			source, _ := c.DB.Stream(key) // a key of another type is a stream that is gone
			if g := source.Group(group); g.Exists() && source != dead {
				letters = append(letters, deadLetter{cursor.ID(), id, source, g})
				room -= argsSize(pairs)
				continue
			}
			refusal = errOrphans
		}
		if strays += strayOverhead + argsSize(pairs); strays > maxStrayBytes {
			if len(letters) == 0 {
				return nil, refusal
			}
			break
		}
	}
	return letters, nil
}

// parseTrailer reads where a dead letter came from. Anyone can add to the
// stream, so the entry may be none.
func parseTrailer(pairs [][]byte) (key, group []byte, id stream.ID, ok bool) {
	if len(pairs) <= trailerArgs {
		return nil, nil, id, false
	}
	t := pairs[len(pairs)-trailerArgs:]
	id, err := parseID(t[5])
	return t[1], t[3], id, err == nil &&
		string(t[0]) == fieldStream && string(t[2]) == fieldGroup && string(t[4]) == fieldID && string(t[6]) == fieldDeliveries
}

// planOriginals plans for as many as the cache has room for, of the first stream's.
func (c *Call) planOriginals(letters []deadLetter) *stream.Plan {
	plan, ids := c.newPlan(), c.engine.streams.ids[:0]
	for _, letter := range letters {
		if letter.source == letters[0].source {
			ids = append(ids, letter.originalID)
		}
	}
	if c.engine.streams.ids = ids; len(ids) > 0 {
		letters[0].source.PlanIDs(plan, ids, false)
	}
	return plan
}

// redrive makes one dead letter's original deliverable, and reports whether it could.
// The cursor is open on the original's stream, and stays so.
func (c *Call) redrive(letter deadLetter, fields stream.Fields, cursor *stream.Cursor) bool {
	scratch := &c.engine.streams
	scratch.pairs = fields.AppendPairs(scratch.pairs[:0])
	scratch.fields.Pack(scratch.pairs[:len(scratch.pairs)-trailerArgs])
	clear(scratch.pairs) // they would pin a block
	// A stream that was deleted and made again can have another entry under the ID.
	switch original := scratch.fields; {
	case !cursor.Find(letter.originalID) ||
		!slices.Equal(cursor.Fields().Names, original.Names) || !slices.Equal(cursor.Fields().Values, original.Values):
		if c.addEntry(letter.source, original) != nil {
			return false // the stream has run out of IDs
		}
		cursor.Open(letter.source.Stream)
	case letter.group.LastID().Less(letter.originalID):
		// The cursor was moved back, so the group will get it as a new entry.
	default:
		letter.group.Requeue([]stream.Delivery{{ID: letter.originalID}})
		c.wakeReaders(letter.source)
	}
	letter.group.Tally(stream.Redriven, 1)
	return true
}
