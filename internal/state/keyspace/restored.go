package keyspace

import "strconv"

// The catalog's entries about data that was restored from a backup or an archive.
const (
	// CopiedEntry marks data whose users were configured on another server, until this one has taken them over.
	CopiedEntry = "copied"
	// asOfEntry holds AsOf, in decimal. In a sharded cluster, only the control shard's counts.
	asOfEntry = "as-of"
)

// AsOf returns the Unix ms at which time stands still for the data, or 0 if it goes on as usual.
func (k *Keyspace) AsOf() int64 {
	unixMs, _ := strconv.ParseInt(string(k.catalog[asOfEntry]), 10, 64) // It is 0 without an entry.
	return unixMs
}

// SetAsOf changes AsOf.
func (k *Keyspace) SetAsOf(unixMs int64) {
	var value []byte
	if unixMs != 0 {
		value = strconv.AppendInt(nil, unixMs, 10)
	}
	k.SetCatalog(asOfEntry, value)
}
