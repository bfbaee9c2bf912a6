package scenarios

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/test/internal/wire"
)

// Each protocol is recorded at two speeds, so that whatever depends on the clock differs and becomes a wildcard.
var recordingPauses = []time.Duration{0, 3 * time.Millisecond}

// samples are the answers that one step got, by protocol.
type samples map[int][]answer

// recordScript rewrites the expectations that are missing or that Redis does not meet.
// It keeps the others as they are written, with their wildcards, and never changes a chosen difference.
func recordScript(t *testing.T, path string, s *script) {
	got := make([]samples, len(s.steps))
	for i := range got {
		got[i] = samples{}
	}
	for _, protocol := range s.protocols {
		for _, pause := range recordingPauses {
			p := newPlayer(t, s, protocol, true)
			for i, step := range s.steps {
				time.Sleep(pause)
				reply, err := p.play(step)
				if err != nil {
					t.Fatalf("%s:%d: %s\n%v", path, step.line, step.source, err)
				}
				got[i][protocol] = append(got[i][protocol], reply)
			}
		}
	}
	for i, step := range s.steps {
		chosen := step.differs != "" && len(step.written) > 0
		if step.readsReply() && !chosen && !got[i].meet(step.want) {
			step.written = got[i].expectations()
		}
	}
	if err := os.WriteFile(path, []byte(s.String()), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (s samples) meet(want map[int]wire.Pattern) bool {
	for protocol, answers := range s {
		pattern, ok := want[protocol]
		if !ok || slices.ContainsFunc(answers, func(a answer) bool { return !a.fits(pattern) }) {
			return false
		}
	}
	return true
}

func (s samples) expectations() []string {
	patterns := map[int]wire.Pattern{}
	for protocol, answers := range s {
		patterns[protocol] = wire.Exactly(answers[0].reply).Widen(answers[1].reply, answers[1].protocol)
	}
	line := func(mark string, p wire.Pattern) string { return "  " + mark + " " + p.Wrapped(len(continuation)) }
	if len(patterns) == 1 {
		for _, only := range patterns {
			return []string{line("->", only)}
		}
	}
	if both, ok := wire.Unify(patterns[2], patterns[3]); ok {
		return []string{line("->", both)}
	}
	// What varies by chance, such as the order of a set, may still fit one pattern.
	if s.meet(map[int]wire.Pattern{2: patterns[3], 3: patterns[3]}) {
		return []string{line("->", patterns[3])}
	}
	return []string{line("2>", patterns[2]), line("3>", patterns[3])}
}
