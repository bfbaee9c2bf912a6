package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A progressBar shows the stages of a long job, if standard error is a terminal.
type progressBar struct{ bar *progressbar.ProgressBar }

const progressSteps = 1000

func newProgressBar() progressBar {
	// One step more than is ever reached, because a finished bar can't serve the next stage.
	return progressBar{progressbar.NewOptions(progressSteps+1,
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionThrottle(50*time.Millisecond),
	)}
}

func (p progressBar) show(stage string, done, total int64) {
	p.bar.Describe(stage)
	_ = p.bar.Set64(progressSteps * min(done, total) / max(total, 1)) // a bar that cannot be drawn stops nothing
}

func (p progressBar) clear() { _ = p.bar.Clear() }
