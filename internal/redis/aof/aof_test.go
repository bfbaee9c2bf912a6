package aof

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
)

const sample = "#TS:1\r\n*1\r\n$4\r\nPING\r\n*1\r\n$5\r\nmulti\r\n*2\r\n$4\r\nINCR\r\n$0\r\n\r\n*1\r\n$4\r\nEXEC\r\n"

func readAll(log []byte) (b Batch, end int64, err error) {
	r := NewReader(bufio.NewReader(bytes.NewReader(log)), 0)
	for err == nil {
		err = r.Next(&b)
	}
	return b, r.Offset(), err
}

func TestACutLogEndsAfterItsLastWholeUnit(t *testing.T) {
	ends, commands := []int{0, 7, 21, len(sample)}, []int{0, 0, 1, 2}
	for size := range len(sample) + 1 {
		unit, clean := slices.BinarySearch(ends, size)
		want := io.EOF
		if !clean {
			unit, want = unit-1, io.ErrUnexpectedEOF
		}
		if b, end, err := readAll([]byte(sample[:size])); !errors.Is(err, want) || int(end) != ends[unit] || len(b.Commands) != commands[unit] {
			t.Errorf("cut at %d: %d commands up to %d, then %v", size, len(b.Commands), end, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{sample, "*2000000000\r\n$2000000000\r\nx", "*0\r\n", "\n", "*1\r\n$-1\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		b, _, _ := readAll(log)
		for _, c := range b.Commands {
			if !bytes.HasPrefix(log[c.Offset:], resp.AppendCommand(nil, c.Args...)) {
				t.Fatalf("%q is not at offset %d", c.Args, c.Offset)
			}
		}
	})
}

func TestManifestPutsTheBaseFirst(t *testing.T) {
	names, err := ReadManifest(strings.NewReader("file i seq 2 type i\nfile h seq 1 type h\n# note\nfile \"a b\" seq 2 type b\n"))
	if err != nil || !slices.Equal(names, []string{"a b", "i"}) {
		t.Fatal(names, err)
	}
}

func FuzzManifest(f *testing.F) {
	for _, seed := range []string{"file a seq 1 type b\n", "file ../a seq 1 type i\n", "file /a type i", "file \"a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		names, _ := ReadManifest(strings.NewReader(manifest))
		for _, name := range names {
			if !filepath.IsLocal(name) {
				t.Fatalf("%q is outside the folder", name)
			}
		}
	})
}
