package keyspace

// Discard ends the use of k, and lets go of its data. Sessions and reused buffers
// keep stray pointers to its databases, each of which would otherwise hold all of it in memory.
func (k *Keyspace) Discard() {
	for _, db := range k.dbs {
		*db = DB{}
	}
	*k = Keyspace{}
}
