package command

import "github.com/millrace/millrace/internal/stream"

var streamCommands = []Command{}

type streamScratch struct {
	plan stream.Plan
}
