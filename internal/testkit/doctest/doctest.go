// Package doctest keeps the generated parts of the documentation current. Only
// tests import it.
package doctest

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
)

var update = flag.Bool("update-docs", false, "rewrite the generated parts of the documentation")

// Check fails unless want is what the page holds between the lines
// "<!-- generated: name -->" and "<!-- end -->". With -update-docs it writes it there.
func Check(t *testing.T, page, name, want string) {
	t.Helper()
	content, err := os.ReadFile(page)
	must.Succeed(t, err)
	begin, end := "<!-- generated: "+name+" -->\n", "<!-- end -->\n"
	before, rest, _ := strings.Cut(string(content), begin)
	got, after, found := strings.Cut(rest, end)
	switch {
	case !found:
		t.Fatalf("%s has no generated part called %q", page, name)
	case got == want:
	case *update:
		must.Succeed(t, os.WriteFile(page, []byte(before+begin+want+end+after), 0o644))
	default:
		t.Errorf("%s is out of date (%s): run go test -run %s -update-docs in this package", page, name, t.Name())
	}
}

// Row returns one line of a Markdown table.
func Row(cells ...string) string {
	var row strings.Builder
	for _, cell := range cells {
		row.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	return row.String() + "|\n"
}

// Header returns the first two lines of a Markdown table.
func Header(titles ...string) string {
	return Row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

// Code returns the words as code, with commas between them. Empty ones are left out.
func Code(words ...string) string {
	var quoted []string
	for _, word := range words {
		if word != "" {
			quoted = append(quoted, "`"+word+"`")
		}
	}
	return strings.Join(quoted, ", ")
}
