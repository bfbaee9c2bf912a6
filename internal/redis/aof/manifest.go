package aof

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// ReadManifest returns the names of a log's files, in the order to load them.
// Each line of a manifest is like "file appendonly.aof.1.base.rdb seq 1 type b".
func ReadManifest(in io.Reader) ([]string, error) {
	var base, increments []string
	lines := bufio.NewScanner(in)
	for number := 1; lines.Scan(); number++ {
		if strings.HasPrefix(lines.Text(), "#") {
			continue
		}
		switch name, kind := parseManifestLine(lines.Bytes()); {
		case !filepath.IsLocal(name) || filepath.Base(name) != name:
			return nil, fmt.Errorf("line %d names no file in the same folder", number)
		case kind == "b" && base == nil:
			base = []string{name}
		case kind == "i":
			increments = append(increments, name)
		case kind != "h": // history, which a rewrite has replaced
			return nil, fmt.Errorf("line %d has an unknown type, or a second base", number)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	names := slices.Concat(base, increments)
	if distinct := slices.Compact(slices.Sorted(slices.Values(names))); len(names) == 0 || len(distinct) < len(names) {
		return nil, errors.New("it lists no file, or one twice")
	}
	return names, nil
}

func parseManifestLine(line []byte) (name, kind string) {
	words, ok := resp.SplitWords(line)
	for ; ok && len(words) >= 2; words = words[2:] {
		switch string(words[0]) {
		case "file":
			name = string(words[1])
		case "type":
			kind = string(words[1])
		}
	}
	return name, kind
}
