package stream

import (
	"iter"
	"maps"
	"math"
	"slices"
)

// IdempotencySettings say how long and how many of each producer's idempotent
// IDs a stream remembers.
type IdempotencySettings struct {
	Seconds, MaxSize int64
}

// The greatest IdempotencySettings.
const (
	MaxIdempotencySeconds = 86400
	MaxIdempotencySize    = 10000
)

// Valid reports whether both settings are within their limits.
func (s IdempotencySettings) Valid() bool {
	return s.Seconds >= 1 && s.Seconds <= MaxIdempotencySeconds && s.MaxSize >= 1 && s.MaxSize <= MaxIdempotencySize
}

// DefaultIdempotency is what a stream has until it is told otherwise.
var DefaultIdempotency = IdempotencySettings{Seconds: 100, MaxSize: 100}

// IdempotencyStats is what XINFO shows.
type IdempotencyStats struct {
	IdempotencySettings
	Producers, Tracked int
	Added, Duplicates  int64
}

type idempotency struct {
	IdempotencyStats
	producers map[string]*producer
	oldestMs  uint64          // no remembered entry is older
	dirty     map[string]bool // producers to save or delete
}

type producer struct {
	entries map[string]ID // by idempotent ID
	order   []string      // oldest first
}

// Estimates of memory, beside names.
const (
	producerOverhead   = 300
	rememberedOverhead = 80
)

func (s *Stream) ensureIdempotency() *idempotency {
	if s.idempotency == nil {
		s.idempotency = &idempotency{producers: map[string]*producer{}, dirty: map[string]bool{}, oldestMs: math.MaxUint64}
		s.idempotency.IdempotencySettings = DefaultIdempotency
	}
	return s.idempotency
}

func (m *idempotency) clone() *idempotency {
	if m == nil {
		return nil
	}
	c := &idempotency{m.IdempotencyStats, map[string]*producer{}, m.oldestMs, map[string]bool{}}
	for name, p := range m.producers {
		c.producers[name], c.dirty[name] = &producer{maps.Clone(p.entries), slices.Clone(p.order)}, true
	}
	return c
}

// Idempotency returns the settings and counters of idempotent adds.
func (s *Stream) Idempotency() IdempotencyStats {
	if s.idempotency == nil {
		return IdempotencyStats{IdempotencySettings: DefaultIdempotency}
	}
	return s.idempotency.IdempotencyStats
}

// ConfigureIdempotency changes the settings, and forgets every idempotent ID.
func (s Editor) ConfigureIdempotency(settings IdempotencySettings) {
	s.ensureIdempotency().IdempotencySettings = settings
	s.forgetUpTo(math.MaxUint64)
}

// Recall returns the entry that a producer added under an idempotent ID.
func (s *Stream) Recall(producerName, idempotentID []byte) (ID, bool) {
	if s.idempotency == nil {
		return ID{}, false
	}
	p := s.idempotency.producers[string(producerName)]
	if p == nil {
		return ID{}, false
	}
	id, found := p.entries[string(idempotentID)]
	return id, found
}

// Producers yields, in order, each producer and its idempotent IDs, oldest first.
func (s *Stream) Producers() iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		if m := s.idempotency; m != nil {
			for _, name := range slices.Sorted(maps.Keys(m.producers)) {
				if !yield(name, m.producers[name].order) {
					return
				}
			}
		}
	}
}

// SetIdempotencyCounts overwrites the running totals.
func (s Editor) SetIdempotencyCounts(added, duplicates int64) {
	m := s.ensureIdempotency()
	m.Added, m.Duplicates = added, duplicates
}

// Remember records an idempotent ID, in place of any earlier use of it.
func (s Editor) Remember(producerName, idempotentID []byte, id ID) {
	m := s.ensureIdempotency()
	if _, known := s.Recall(producerName, idempotentID); known {
		p := m.producers[string(producerName)]
		i := slices.Index(p.order, string(idempotentID))
		copy(p.order[1:], p.order[:i])
		p.order[0] = string(idempotentID)
		s.forgetOldest(p)
	}
	p := s.track(producerName, idempotentID, id)
	m.Added++
	if !m.dirty[string(producerName)] {
		m.dirty[string(producerName)] = true
	}
	if int64(len(p.order)) > m.MaxSize {
		s.forgetOldest(p)
	}
}

// CountDuplicate notes a repeated add.
func (s Editor) CountDuplicate() { s.ensureIdempotency().Duplicates++ }

func (s *Stream) track(producerName, idempotentID []byte, id ID) *producer {
	m := s.ensureIdempotency()
	p := m.producers[string(producerName)]
	if p == nil {
		p = &producer{entries: map[string]ID{}}
		m.producers[string(producerName)] = p
		m.Producers++
		s.extraMemory += producerOverhead + len(producerName)
	}
	name := string(idempotentID)
	p.entries[name], p.order = id, append(p.order, name)
	m.Tracked++
	m.oldestMs = min(m.oldestMs, p.entries[p.order[0]].Ms)
	s.extraMemory += rememberedOverhead + len(name)
	return p
}

func (s *Stream) forgetOldest(p *producer) {
	s.extraMemory -= rememberedOverhead + len(p.order[0])
	s.idempotency.Tracked--
	delete(p.entries, p.order[0])
	p.order = deleteAt(p.order, 0)
}

// NextExpiry returns when, in Unix ms, Expire may have work, or 0 for never.
// It rounds up to a second, which bounds how often a busy stream is swept.
func (s *Stream) NextExpiry() int64 {
	m := s.idempotency
	if m == nil || m.Tracked == 0 || m.oldestMs > maxStampMs {
		return 0
	}
	return (int64(m.oldestMs)/1000 + m.Seconds + 1) * 1000
}

// Expire forgets the idempotent IDs whose entries are too old at now.
func (s Editor) Expire(now int64) {
	if m := s.idempotency; m != nil {
		s.forgetUpTo(uint64(max(now-m.Seconds*1000, 0)))
	}
}

func (s *Stream) forgetUpTo(ms uint64) {
	m := s.idempotency
	m.oldestMs = math.MaxUint64
	for name, p := range m.producers {
		for len(p.order) > 0 && p.entries[p.order[0]].Ms <= ms {
			s.forgetOldest(p)
			m.dirty[name] = true
		}
		if len(p.order) > 0 {
			m.oldestMs = min(m.oldestMs, p.entries[p.order[0]].Ms)
			continue
		}
		delete(m.producers, name)
		m.Producers--
		s.extraMemory -= producerOverhead + len(name)
	}
}
