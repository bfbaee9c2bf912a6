package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/must"
)

func TestOnlyDefaultsFollowTheBudget(t *testing.T) {
	// The first is the usual default, and stands like any other choice.
	c := must.Get(Load([]string{"--cache-size", "32mb", "--max-reply-size", "100mb"}, Texts{}))
	c.FitTo(128 * MiB)
	got := [...]int64{int64(c.CacheSize), int64(c.MaxReplySize), int64(c.CheckpointSize), int64(c.MaxCommandSize), c.DataLimit()}
	if want := [...]int64{32 * MiB, 100 * MiB, 2 * MiB, 12 * MiB, 32 * MiB}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRewriteLeavesOutWhatFollowsTheBudget(t *testing.T) {
	path := filepath.Join(t.TempDir(), "millrace.conf")
	must.Succeed(t, os.WriteFile(path, nil, 0o600))
	c := must.Get(Load([]string{path, "--cache-size", "32mb"}, Texts{}))
	c.FitTo(128 * MiB)
	must.Succeed(t, c.Rewrite())
	if text := string(must.Get(os.ReadFile(path))); strings.Contains(text, "max-") || !strings.Contains(text, "cache-size") {
		t.Errorf("the file is:\n%s", text)
	}
}
