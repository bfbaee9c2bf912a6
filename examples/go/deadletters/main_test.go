package main

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/millracetest"
)

func TestPoisonEntryGoesTheWholeCycle(t *testing.T) {
	var out strings.Builder
	if err := run(millracetest.Start(t).Addr(), 400*time.Millisecond, &out); err != nil {
		t.Fatal(err)
	}
	// On a slow machine the sound entries can come at other points, so only the counts are fixed.
	for line, want := range map[string]int{
		"packs book": 1, "packs lamp": 1, "dies on poison": 3, "worker-4 packs poison": 1,
		"dead letter: poison, after 3 deliveries to group pack": 1, "nothing is pending": 1,
	} {
		if got := strings.Count(out.String(), line); got != want {
			t.Errorf("%q is there %d times, want %d, in:\n%s", line, got, want, &out)
		}
	}
}
