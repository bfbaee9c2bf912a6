package keyspace

// What a follower that answers a read, and its leader, need of a key. Neither loads a value.

// Glance reports whether the key, or a field of it, has a deadline up to dueMs,
// and whether it exists and has not been used in the second of nowMs.
func (db *DB) Glance(key []byte, nowMs, dueMs int64) (due, idle bool) {
	i, second := db.keys.Index(key), uint32(nowMs/1000)
	if i < 0 {
		return false, false
	}
	_, s := db.keys.At(i)
	o := s.object
	if o == nil { // A stub has no deadline.
		return false, *db.keys.Tag(i) != second
	}
	isDue := func(deadline int64) bool { return deadline != 0 && deadline <= dueMs }
	return isDue(o.expireAt) || o.kind == KindHash && isDue(o.nextExpiry()), o.usedAt != second
}

// NoteUse counts a use that another member has made of the key, if that exists.
func (db *DB) NoteUse(key []byte, unixMs int64) {
	i := db.keys.Index(key)
	if i < 0 {
		return
	}
	if _, s := db.keys.At(i); s.object != nil {
		s.object.use(unixMs)
	} else {
		*db.keys.Tag(i) = uint32(unixMs / 1000)
	}
}
