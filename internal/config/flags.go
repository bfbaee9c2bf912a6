package config

import (
	"errors"
	"flag"
	"fmt"
	"strings"
)

// ApplyFlags applies flags in redis-server's form. It also takes --name=value.
func (c *Config) ApplyFlags(args []string) error {
	l := newLoader(c)
	flags, err := l.parseFlags(args)
	if err != nil {
		return err
	}
	return l.applyFlags(flags)
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "--") }

// parseFlags returns the lines of a configuration file that the flags stand for. As
// in Redis, the argument that begins with two dashes is the start of a line, with
// all of a line's quoting. Each argument up to the next flag adds one literal word.
func (l *loader) parseFlags(args []string) ([]line, error) {
	if len(args) > 0 && !isFlag(args[0]) {
		return nil, errors.New("an argument is neither a command nor a flag such as --port; a configuration file goes first")
	}
	var lines []line
	for len(args) > 0 {
		text, end := args[0][len("--"):], 1
		name := text[:strings.IndexAny(text+" ", "= \t\r\n")]
		if value, ok := strings.CutPrefix(text, name+"="); ok {
			text = formatLine(name, []string{value})
		} else if l.awaitsValue(text) {
			end = min(2, len(args))
		}
		for end < len(args) && !isFlag(args[end]) {
			end++
		}
		for raw := range strings.Lines(formatLine(text, args[1:end])) {
			parsed, err := parseLine([]byte(raw))
			switch {
			case err != nil:
				return nil, fmt.Errorf("--%s: %w", name, err)
			case parsed.name == "help":
				return nil, flag.ErrHelp
			case parsed.name != "":
				lines = append(lines, parsed)
			}
		}
		args = args[end:]
	}
	return lines, nil
}

// awaitsValue reports whether the next argument is a value even if it looks like a
// flag: text is no more than the name of a directive that needs one.
func (l *loader) awaitsValue(text string) bool {
	d, known := l.index[strings.ToLower(strings.TrimSpace(text))]
	return known && d.traits&bare == 0
}

func (l *loader) applyFlags(flags []line) error {
	for _, f := range flags {
		if err := l.apply(f.name, f.words...); err != nil {
			return fmt.Errorf("--%s: %w", f.name, err)
		}
	}
	return nil
}
