package keyspace

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/millrace/millrace/internal/state/codec"
)

// A Stamp is what the archive needs to know of a log entry. It is the entry's last effect,
// and ends with its own length, so that it can be read without the others:
//
//	time archived count destruction... length:2
type Stamp struct {
	Time int64 // Unix ms
	// Archived is the index up to which the archive had no more need of the log.
	Archived uint64
	// Destructions describe the commands in the entry that destroyed much.
	Destructions []string
}

const (
	// MaxStampBytes is the most that a stamp adds to an entry.
	MaxStampBytes = math.MaxUint16 + 8

	maxDestructions     = 32
	maxDestructionBytes = 1 << 10
	stampLengthBytes    = 2

	// maxStampLeadMs is how far ahead of the clock a burst of destructions may take the stamps.
	maxStampLeadMs = 100
)

var errNoStamp = errors.New("it does not end with its time")

// NoteDestruction adds a description to the stamp of the next entry.
func (k *Keyspace) NoteDestruction(description string) {
	if s := &k.journal.stamp; k.format >= Format2 && len(s.Destructions) < maxDestructions {
		s.Destructions = append(s.Destructions, description[:min(len(description), maxDestructionBytes)])
	}
}

// Archived returns the index up to which the archive is known to have no more need of the log.
func (k *Keyspace) Archived() uint64 { return k.journal.stamp.Archived }

// SetArchived has the entries from now on tell the other members of that index.
func (k *Keyspace) SetArchived(index uint64) { k.journal.stamp.Archived = index }

// AppendStamp completes what TakeEffects has returned.
func (k *Keyspace) AppendStamp(effects []byte, now int64) []byte {
	if k.format < Format2 {
		return effects
	}
	s := &k.journal.stamp
	if lead := s.Time - now; 0 <= lead && lead <= maxStampLeadMs { // A greater lead means that the clock was set back.
		now = s.Time
		if len(s.Destructions) > 0 && lead < maxStampLeadMs {
			now++ // There has to be a moment that has the earlier entries, and not this one.
		}
	}
	var room [32]byte
	body := codec.Writer{Buf: room[:0]}
	body.Int(now).Uint(s.Archived).Size(len(s.Destructions))
	for _, description := range s.Destructions {
		body.Text(description)
	}
	s.Time, s.Destructions = now, nil
	return codec.AppendBytes(append(effects, opStamp), binary.BigEndian.AppendUint16(body.Buf, uint16(len(body.Buf))))
}

func (k *Keyspace) replayStamp(r *codec.Reader) {
	stamp, err := ReadStamp(r.Bytes())
	r.Require(err == nil)
	k.journal.stamp = Stamp{Time: stamp.Time, Archived: stamp.Archived}
}

// ReadStamp returns the stamp of a log entry.
func ReadStamp(entry []byte) (Stamp, error) {
	end := len(entry) - stampLengthBytes
	if end < 0 || int(binary.BigEndian.Uint16(entry[end:])) > end {
		return Stamp{}, errNoStamp
	}
	r := codec.NewReader(entry[end-int(binary.BigEndian.Uint16(entry[end:])) : end])
	s := Stamp{Time: r.Int(), Archived: r.Uint()}
	for range r.Count() {
		s.Destructions = append(s.Destructions, r.Text())
	}
	if r.End() != nil {
		return Stamp{}, errNoStamp
	}
	return s, nil
}
