package entries

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/stream"
)

const errInvalidID = resp.Error("ERR Invalid stream ID specified as stream command argument")

// maxIDLen is the longest text that Redis takes for an ID.
const maxIDLen = 127

// ParseID reads "ms-seq", or "ms" alone, which stands for "ms-0".
func ParseID(arg []byte) (stream.ID, error) { return parseIDWithSeq(arg, 0) }

func parseIDWithSeq(arg []byte, defaultSeq uint64) (stream.ID, error) {
	if id, ok := parsePlainID(arg, defaultSeq); ok {
		return id, nil
	}
	msText, seqText, hasSeq := bytes.Cut(resp.Clip(arg, len(arg)), []byte{'-'})
	ms, ok := resp.ParseLaxUint(msText)
	id := stream.ID{Ms: ms, Seq: defaultSeq}
	if ok && hasSeq {
		id.Seq, ok = resp.ParseLaxUint(seqText)
	}
	if !ok || len(arg) > maxIDLen {
		return stream.ID{}, errInvalidID
	}
	return id, nil
}

// parsePlainID is the quick way for an ID in the form that replies give, or only its time.
func parsePlainID(arg []byte, defaultSeq uint64) (id stream.ID, ok bool) {
	const safeDigits = 19
	dash := 0
	for ; dash < len(arg) && arg[dash]-'0' <= 9; dash++ {
		id.Ms = id.Ms*10 + uint64(arg[dash]-'0')
	}
	if dash == 0 || dash > safeDigits {
		return id, false
	}
	if dash == len(arg) {
		return stream.ID{Ms: id.Ms, Seq: defaultSeq}, true
	}
	if dash+1 == len(arg) || arg[dash] != '-' || len(arg)-dash-1 > safeDigits {
		return id, false
	}
	for _, b := range arg[dash+1:] {
		if b-'0' > 9 {
			return id, false
		}
		id.Seq = id.Seq*10 + uint64(b-'0')
	}
	return id, true
}

// ParseIDs reads a list of IDs into memory that the next command reuses.
func (c *Call) ParseIDs(args [][]byte) ([]stream.ID, error) {
	ids := c.Scratch.IDs[:0]
	for _, arg := range args {
		id, err := ParseID(arg)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	c.Scratch.IDs = ids
	return ids, nil
}

// ParseBound is parseIDWithSeq that also takes - and +.
func ParseBound(arg []byte, defaultSeq uint64) (stream.ID, error) {
	switch string(arg) {
	case "-":
		return stream.ID{}, nil
	case "+":
		return stream.MaxID, nil
	}
	return parseIDWithSeq(arg, defaultSeq)
}

// ParseStart reads the lower end of an interval, which "(" makes exclusive.
func ParseStart(arg []byte) (stream.ID, error) {
	return parseIntervalEnd(arg, 0, stream.ID.Next, resp.Error("ERR invalid start ID for the interval"))
}

// parseEnd reads the upper end of an interval.
func parseEnd(arg []byte) (stream.ID, error) {
	return parseIntervalEnd(arg, math.MaxUint64, stream.ID.Prev, resp.Error("ERR invalid end ID for the interval"))
}

func parseIntervalEnd(arg []byte, defaultSeq uint64, inward func(stream.ID) (stream.ID, bool), empty error) (stream.ID, error) {
	if len(arg) < 2 || arg[0] != '(' {
		return ParseBound(arg, defaultSeq)
	}
	id, err := parseIDWithSeq(arg[1:], defaultSeq)
	if err != nil {
		return id, err
	}
	if id, ok := inward(id); ok {
		return id, nil
	}
	return id, empty
}

// ParseInterval reads the two bounds of XRANGE or XPENDING.
func ParseInterval(start, end []byte) (r stream.Range, err error) {
	r.First, err = ParseStart(start)
	if err == nil {
		r.Last, err = parseEnd(end)
	}
	r.Limit = stream.NoLimit
	return r, err
}
