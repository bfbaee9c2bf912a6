//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
)

// The files that a report writes, from the root of the repository.
const (
	measurementsPage = "docs/measurements.md"
	readmePage       = "README.md"
	chartFile        = "docs/speed.svg"
)

// rewrite replaces a block of measured figures in a Markdown page.
func rewrite(path, block, figures string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, err := replaceBlock(string(page), block, figures)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

func replaceBlock(page, block, figures string) (string, error) {
	opening, closing := "<!-- measured: "+block+" -->\n", "<!-- end: "+block+" -->\n"
	before, rest, _ := strings.Cut(page, opening)
	_, after, found := strings.Cut(rest, closing)
	if !found {
		return "", fmt.Errorf("no lines %q and %q", opening, closing)
	}
	return before + opening + "\n" + strings.TrimSpace(figures) + "\n\n" + closing + after, nil
}
