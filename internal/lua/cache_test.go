package lua

import (
	"fmt"
	"strings"
	"testing"
)

func mustAdd(t *testing.T, add func([]byte) (*Script, error), source string) []byte {
	t.Helper()
	s, err := add([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return []byte(s.SHA)
}

func TestCacheDropsTheLeastRecentlyEvaluated(t *testing.T) {
	var c Cache
	mustAdd(t, c.Compile, "return 'loaded later'")
	loaded := mustAdd(t, c.Load, "return 'loaded later'")
	used, unused := mustAdd(t, c.Compile, "return 'used'"), mustAdd(t, c.Compile, "return 'unused'")
	for i := range maxEvaluated {
		mustAdd(t, c.Compile, fmt.Sprint("return ", i))
		c.Find(used)
	}
	if c.Find(loaded) == nil || c.Find(used) == nil || c.Find(unused) != nil || c.Len() != maxEvaluated+1 {
		t.Errorf("kept the wrong %d scripts", c.Len())
	}
}

func TestCacheBoundsLoadedScripts(t *testing.T) {
	var c Cache
	padding := "return --" + strings.Repeat("x", maxSourceSize/2)
	first := mustAdd(t, c.Load, padding)
	var last []byte
	for i := range 2 * MaxCacheSize / maxSourceSize {
		last = mustAdd(t, c.Load, fmt.Sprint(padding, i))
	}
	if c.Find(first) != nil || c.Find(last) == nil || c.size > MaxCacheSize {
		t.Errorf("holds %d scripts in %d bytes", c.Len(), c.size)
	}
}
