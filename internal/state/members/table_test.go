package members

import (
	"strconv"
	"testing"

	"github.com/millrace/millrace/internal/state/checkpoint"
	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

// counts is the least checkpoint.Value that can be made of a Table.
type counts struct{ *Table[int] }

func (c *counts) Save(head *codec.Writer, parts checkpoint.Parts) {
	c.Table.Save(head, parts, func(w *codec.Writer, n int) { w.Size(n) })
}

func (c *counts) Load(head *codec.Reader) { c.Table = Load[int](head) }

func (c *counts) LoadPart(key []byte, part *codec.Reader) {
	c.Table.LoadPart(key, part, (*codec.Reader).Size)
}

func savedCounts(n int) (*counts, *checkpointtest.Store) {
	c, store := &counts{new(Table[int])}, new(checkpointtest.Store)
	for i := range n {
		c.Add(strconv.Itoa(i), i)
	}
	store.Save(c)
	return c, store
}

func TestACheckpointCostsWhatChanged(t *testing.T) {
	c, store := savedCounts(1000)
	for i := range 500 {
		c.Add("passing"+strconv.Itoa(i), i)
	}
	for i := range 500 {
		c.DeleteAt(c.Index([]byte("passing" + strconv.Itoa(i))))
	}
	if written := store.Save(c) - len(store.Head); written != 0 {
		t.Errorf("members that came and went cost %d bytes", written)
	}
	c.SetAt(7, 1)
	c.SetAt(7, 2)
	if written, want := store.Save(c)-len(store.Head), partKeyLen+len("\x017\x02"); written != want {
		t.Errorf("one changed member cost %d bytes, want %d", written, want)
	}
}

func TestAMissingOrRepeatedPartIsRefused(t *testing.T) {
	key := func(i int) string { return string(appendPartKey(nil, i)) }
	for name, damage := range map[string]func(parts map[string][]byte){
		"middle missing": func(parts map[string][]byte) { delete(parts, key(4)) },
		"last missing":   func(parts map[string][]byte) { delete(parts, key(9)) },
		"repeated":       func(parts map[string][]byte) { parts[key(4)] = parts[key(3)] },
		"extra":          func(parts map[string][]byte) { parts[key(10)] = []byte("\x01x\x00") },
	} {
		_, store := savedCounts(10)
		damage(store.Parts)
		if store.Load(new(counts)) == nil {
			t.Errorf("%s: loaded", name)
		}
	}
}
