package rdb

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/state/keyspace"
)

func fixtures(t testing.TB) (files [][]byte) {
	paths, _ := filepath.Glob("../../../test/migration/testdata/*/dump.rdb")
	if len(paths) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

func newKeyspace() *keyspace.Keyspace {
	return keyspace.New(nil, keyspace.Options{CacheBytes: 1 << 30, BlockBytes: 256})
}

func load(file []byte) (*keyspace.Keyspace, error) {
	k := newKeyspace()
	_, err := Load(bufio.NewReaderSize(bytes.NewReader(file), 64), k, Options{Databases: 16, Skip: func(string) {}})
	return k, err
}

// checkAccepted holds whatever loads to being sound: its effects replay, and
// each key can be dumped and restored.
func checkAccepted(t *testing.T, k *keyspace.Keyspace) {
	if err := k.Verify(); err != nil {
		t.Fatal(err)
	}
	replayed := newKeyspace()
	if err := replayed.Apply(k.TakeEffects()); err != nil {
		t.Fatal(err)
	}
	want, _ := k.Digest()
	if got, _ := replayed.Digest(); got != want {
		t.Fatal("the effects make other data")
	}
	for _, db := range k.DBs() {
		for o := range db.All() {
			var payload bytes.Buffer
			if err := Dump(&payload, o); err != nil || CheckFooter(payload.Bytes()) != nil {
				t.Fatalf("cannot dump %q: %v", o.Key(), err)
			}
			if _, err := ParsePayload(payload.Bytes(), 1<<30); err != nil {
				t.Fatalf("cannot restore %q: %v", o.Key(), err)
			}
		}
	}
}

// withoutChecksum lets changes to a file reach the parser's other checks.
func withoutChecksum(file []byte) []byte {
	return append(bytes.Clone(file[:len(file)-8]), make([]byte, 8)...)
}

func FuzzLoad(f *testing.F) {
	for _, file := range fixtures(f) {
		f.Add(withoutChecksum(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if k, err := load(file); err == nil {
			checkAccepted(t, k)
		}
	})
}

func TestEveryCutAndFlipIsNoticed(t *testing.T) {
	files := fixtures(t)
	for n, file := range files {
		if _, err := load(file); err != nil {
			t.Fatal(err)
		}
		for i := n; i < len(file); i += len(files) {
			flipped := bytes.Clone(file)
			flipped[i] ^= 1 << (i % 8)
			_, cutErr := load(file[:i])
			if _, err := load(flipped); err == nil || cutErr == nil {
				t.Fatalf("at offset %d a flip gives %v, and a cut %v", i, err, cutErr)
			}
			if k, err := load(withoutChecksum(flipped)); err == nil {
				checkAccepted(t, k)
			}
		}
	}
}
