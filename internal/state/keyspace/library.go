package keyspace

import (
	"iter"
	"strings"
)

// libraryEntry and a name hold the source of a library of functions.
const libraryEntry = "function/"

// SetLibrary stores a library's source. An empty one removes it.
func (k *Keyspace) SetLibrary(name string, source []byte) { k.SetCatalog(libraryEntry+name, source) }

// Library returns a library's source, or nil. The caller must not change it.
func (k *Keyspace) Library(name string) []byte { return k.catalog[libraryEntry+name] }

// Libraries yields each library's name and source, in order of name.
func (k *Keyspace) Libraries() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for entry, source := range k.Catalog(libraryEntry) {
			if !yield(entry[len(libraryEntry):], source) {
				return
			}
		}
	}
}

// IsLibraryEntry reports whether a catalog entry is a library's. Unlike users and
// settings, those are part of the data that Redis saves and replicates.
func IsLibraryEntry(name string) bool { return strings.HasPrefix(name, libraryEntry) }
