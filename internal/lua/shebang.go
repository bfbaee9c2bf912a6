package lua

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// Flags are what a script declares on a first line such as
// "#!lua flags=no-writes".
type Flags struct {
	Declared bool // is set if there is such a line; the script then counts as a write unless NoWrites is set
	NoWrites bool
	AllowOOM bool
}

var ignoredFlags = []string{"allow-stale", "no-cluster", "allow-cross-slot-keys"}

// cutShebang leaves the first line's newline in the body, so that line numbers stay right.
func cutShebang(source string) (flags Flags, body string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return Flags{}, source, nil
	}
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return Flags{}, "", resp.Error("ERR Invalid script shebang")
	}
	words := strings.Fields(source[:end])
	if words[0] != "#!lua" {
		return Flags{}, "", resp.Error("ERR Unexpected engine in script shebang: " + words[0])
	}
	flags.Declared = true
	for _, option := range words[1:] {
		names, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return Flags{}, "", resp.Error("ERR Unknown lua shebang option: " + option)
		}
		for name := range strings.SplitSeq(names, ",") {
			switch {
			case name == "no-writes":
				flags.NoWrites = true
			case name == "allow-oom":
				flags.AllowOOM = true
			case names != "" && !slices.Contains(ignoredFlags, name):
				return Flags{}, "", resp.Error("ERR Unexpected flag in script shebang: " + name)
			}
		}
	}
	return flags, source[end:], nil
}
