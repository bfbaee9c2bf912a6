package differential

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/wire"
)

// A transcript is everything sent so far, as a scenario.
type transcript struct {
	rerun string // the command that repeats the run
	lines []string
}

func (t *transcript) add(line string) { t.lines = append(t.lines, line) }

func (t *transcript) command(client string, args []string) { t.add(client + " " + wire.Join(args)) }

// parked notes that the last command blocked.
func (t *transcript) parked(client string) {
	last := &t.lines[len(t.lines)-1]
	*last = client + "&" + strings.TrimPrefix(*last, client)
	t.add("blocked " + client)
}

func (t *transcript) unblocked(client string) {
	t.add("z CLIENT UNBLOCK <" + client + ".id>")
	t.add(client + "<")
}

var keyName = regexp.MustCompile(`\b(` + strings.Join(keyTypes, "|") + `):\d`)

// report saves the scenario, and shows the end of the part that concerns the last key used.
func (t *transcript) report() string {
	const recent, shown = 6, 30
	var key string
	var excerpt []string
	for i, line := range slices.Backward(t.lines) {
		if key == "" {
			key = keyName.FindString(line)
		}
		if len(excerpt) < shown && (i >= len(t.lines)-recent || line == "restart" || strings.Contains(line, key)) {
			excerpt = append(excerpt, fmt.Sprintf("%6d  %.200s", i+1, line))
		}
	}
	slices.Reverse(excerpt)
	path, err := t.save()
	if err != nil {
		path = err.Error()
	}
	return fmt.Sprintf("%s\n\nThe whole run as a scenario: %s\nTo repeat it: %s", strings.Join(excerpt, "\n"), path, t.rerun)
}

func (t *transcript) save() (string, error) {
	file, err := os.CreateTemp("", "differential-*.txt")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(strings.Join(t.lines, "\n") + "\n")
	return file.Name(), errors.Join(err, file.Close())
}

// contrast shows two replies, from shortly before the place where they part.
func contrast(redis, millrace resp.Reply) string {
	const before = 200
	a, b := wire.Format(redis), wire.Format(millrace)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if same > before {
		a, b = "..."+a[same-before:], "..."+b[same-before:]
	}
	return fmt.Sprintf("Redis:    %.600s\nMillrace: %.600s", a, b)
}
