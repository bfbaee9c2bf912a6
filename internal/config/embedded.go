package config

import (
	"fmt"
	"slices"
	"strings"
)

// ownedByProgram are carried out by the command line, which owns its process.
var ownedByProgram = []string{"daemonize", "supervised", "pidfile", "logfile", "log-format", "loglevel"}

// Embedded returns the settings of a server inside another program. Unless they
// say otherwise, it listens on a free port of 127.0.0.1.
func Embedded(settings ...Setting) (*Config, error) {
	c := Default()
	c.Bind, c.Port = []string{"127.0.0.1"}, 0
	for _, s := range settings {
		if slices.Contains(ownedByProgram, strings.ToLower(s.Name)) {
			return nil, fmt.Errorf("directive %q: an embedded server leaves the process and the log to its program", s.Name)
		}
		if err := c.Apply(s.Name, s.Value); err != nil {
			return nil, fmt.Errorf("directive %q: %w", s.Name, err)
		}
	}
	listening := *c
	if c.Port == 0 {
		listening.Port = -1 // stands for the port that the system will choose
	}
	return c, listening.Check()
}
