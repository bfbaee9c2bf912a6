package script

import (
	"strings"

	"github.com/millrace/millrace/internal/resp"
)

// Flags are what a script declares on a first line such as
// "#!lua flags=no-writes".
type Flags struct {
	Declared   bool // the script has such a line, so it writes unless it says not
	NoWrites   bool
	AllowOOM   bool
	AllowStale bool
}

// cutShebang keeps the line's end in the body, so that line numbers hold.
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
		if err := flags.set(names); err != nil {
			return Flags{}, "", err
		}
	}
	return flags, source[end:], nil
}

func (flags *Flags) set(names string) error {
	if names == "" {
		return nil
	}
	for name := range strings.SplitSeq(names, ",") {
		switch name {
		case "no-writes":
			flags.NoWrites = true
		case "allow-oom":
			flags.AllowOOM = true
		case "allow-stale":
			flags.AllowStale = true
		case "no-cluster", "allow-cross-slot-keys": // these matter only in a cluster
		default:
			return resp.Error("ERR Unexpected flag in script shebang: " + name)
		}
	}
	return nil
}
