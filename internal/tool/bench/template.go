package bench

import (
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// A template is an encoded command with slots of fixed width, so that making a request is one copy
// and a few stores. It is compiled from words, in which these are replaced once:
//
//	@name     a key under the session's prefix
//	{client}  the number of the connection
//	{count}   Params.Count
//	{items}   Params.Items
//	{entry}   four fields and their values, Params.Size bytes in all
//
// and these, at the end of a word, for each request:
//
//	{item}    one of Params.Items names, at random
//	{each}    those names in rotation
//	{unique}  a name that this stage has not used
//	{number}  a random number of six digits
//	{trace}   16 random hexadecimal digits
//	{event}   one of a few event types
//	{value}   Params.Size bytes of text
//	{payload} as much text as makes up an entry
//
// and these, for stream IDs and to name a thing twice:
//
//	{id}          an ID above those that this stage has used
//	{any-id}      one of the first Params.Items of those, at random
//	{shuffled-id} each of those once, out of order
//	{same-id}     the last {any-id} again
//	{same-item}   the last {item} again
type template struct {
	encoded []byte
	slots   []slot
}

type slot struct {
	kind       slotKind
	start, end int
}

type slotKind uint8

const (
	slotItem slotKind = iota
	slotEach
	slotUnique
	slotNumber
	slotTrace
	slotEventType
	slotText
	slotID
	slotAnyID
	slotShuffledID
	slotSameID
	slotSameItem
)

const (
	entryWords = "type {event} user {number} trace {trace} payload {payload}"
	// entryOverhead is the size of an entry with an empty payload.
	entryOverhead = len("type"+"user"+"trace"+"payload") + len("order.created") + numberWidth + 2*hexWidth
	numberWidth   = 6
)

// words splits a command and replaces what stays the same for this client.
func (c *client) words(command string) []string {
	return strings.Fields(strings.NewReplacer(
		"@", c.load.prefix,
		"{client}", strconv.Itoa(c.number),
		"{count}", strconv.Itoa(c.load.Count),
		"{items}", strconv.Itoa(c.load.Items),
		"{entry}", entryWords,
	).Replace(command))
}

func compile(words []string, size int) template {
	t := template{encoded: resp.AppendHeader(nil, '*', len(words))}
	for _, word := range words {
		fixed, placeholder, found := strings.Cut(word, "{")
		kind, width := slotFor("{"+placeholder, size)
		if !found || width == 0 {
			t.encoded = resp.AppendBulk(t.encoded, word)
			continue
		}
		t.encoded = resp.AppendBulk(t.encoded, fixed+strings.Repeat(" ", width))
		end := len(t.encoded) - len("\r\n")
		t.slots = append(t.slots, slot{kind, end - width, end})
	}
	return t
}

// slotFor returns a width of 0 for text that is no placeholder.
func slotFor(placeholder string, size int) (kind slotKind, width int) {
	switch placeholder {
	case "{item}":
		return slotItem, hexWidth
	case "{each}":
		return slotEach, hexWidth
	case "{unique}":
		return slotUnique, hexWidth
	case "{number}":
		return slotNumber, numberWidth
	case "{trace}":
		return slotTrace, 2 * hexWidth
	case "{event}":
		return slotEventType, len(eventTypes[0])
	case "{value}":
		return slotText, max(size, 1)
	case "{payload}":
		return slotText, max(size-entryOverhead, 1)
	case "{id}":
		return slotID, idWidth
	case "{any-id}":
		return slotAnyID, idWidth
	case "{shuffled-id}":
		return slotShuffledID, idWidth
	case "{same-id}":
		return slotSameID, idWidth
	case "{same-item}":
		return slotSameItem, hexWidth
	}
	return 0, 0
}

// stamp appends a request to dst.
func (t *template) stamp(dst []byte, v *values) []byte {
	base := len(dst)
	dst = append(dst, t.encoded...)
	for _, s := range t.slots {
		v.fill(s.kind, dst[base+s.start:base+s.end])
	}
	return dst
}
