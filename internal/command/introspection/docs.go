package introspection

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/redis/synopsis"
)

func commandDocs(c *engine.Call) error {
	commands := slices.DeleteFunc(askedAbout(c), func(command *engine.Command) bool { return command == nil })
	c.Out.Map(len(commands))
	for _, command := range commands {
		if err := writeDocs(command, c.Out); err != nil {
			return err
		}
	}
	return nil
}

// writeDocs writes the command's name and then its documentation.
func writeDocs(c *engine.Command, out *resp.Writer) error {
	if c.Arguments == nil {
		var err error
		c.Arguments, err = synopsis.Parse(c.Syntax)
		if err != nil {
			return resp.Errorf("the syntax of %s: %v", c.FullName, err)
		}
	}
	arguments := c.Arguments
	out.Field(c.FullName).Map(2 + resp.CountTrue(len(arguments) > 0, len(c.Subcommands) > 0))
	out.Field("summary").BulkString(c.Summary)
	out.Field("group").BulkString(c.Group)
	if len(arguments) > 0 {
		w := argumentWriter{out: out, keySpecs: len(c.Keys)}
		w.writeAll(arguments)
	}
	if len(c.Subcommands) > 0 {
		out.Field("subcommands").Map(len(c.Subcommands))
	}
	for i := range c.Subcommands {
		if err := writeDocs(&c.Subcommands[i], out); err != nil {
			return err
		}
	}
	return nil
}

// An argumentWriter writes one command's arguments, from which redis-cli makes
// its hints.
type argumentWriter struct {
	out            *resp.Writer
	keySpecs, keys int // how many the command has, and how many were written
}

func (w *argumentWriter) writeAll(arguments []synopsis.Argument) {
	w.out.Field("arguments").Array(len(arguments))
	for _, a := range arguments {
		w.write(a)
	}
}

func (w *argumentWriter) write(a synopsis.Argument) {
	out, kind, flags := w.out, string(a.Kind), a.Flags()
	isKey := w.keySpecs > 0 && a.Kind == synopsis.Value && namesKey(a.Name)
	if isKey {
		kind = "key"
	}
	out.Map(3 + resp.CountTrue(isKey, a.Token != "", len(flags) > 0))
	out.Field("name").BulkString(a.Name)
	out.Field("type").BulkString(kind)
	if len(a.Parts) == 0 {
		out.Field("display_text").BulkString(a.Name)
	}
	if isKey {
		out.Field("key_spec_index").Int(min(w.keys, w.keySpecs-1))
		w.keys++
	}
	if a.Token != "" {
		out.Field("token").BulkString(a.Token)
	}
	if len(flags) > 0 {
		writeStatusSet(out.Field("flags"), "", flags)
	}
	if len(a.Parts) > 0 {
		w.writeAll(a.Parts)
	}
}

// namesKey reports whether a placeholder in a Syntax stands for a key.
func namesKey(name string) bool {
	return strings.HasSuffix(strings.TrimRight(name, "12"), "key") ||
		slices.Contains([]string{"source", "destination", "src", "dst"}, name)
}
