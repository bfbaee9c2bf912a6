package config

import (
	"slices"
	"strings"
)

// sharedDirectives returns those whose values belong to a server's cluster, if it has one.
func (c *Config) sharedDirectives() (found []directive) {
	for _, s := range c.sections() {
		for _, d := range s.directives {
			if d.traits&shared != 0 {
				found = append(found, d)
			}
		}
	}
	return found
}

func (d directive) answersTo(name string) bool {
	return slices.Contains(strings.Fields(d.name), strings.ToLower(name))
}

// setting returns the directive's value under its current name.
func (d directive) setting() Setting { return Setting{strings.Fields(d.name)[0], d.value.get()} }

// sharedDefaults returns what the shared settings are on this server if nothing sets them.
func (c *Config) sharedDefaults() []directive {
	defaults := Default()
	defaults.FitTo(c.fitting.size)
	return defaults.sharedDirectives()
}

// Shared returns the settings that are the same on all members of a cluster. One that has
// its default is empty, since defaults follow each member's memory.
func (c *Config) Shared() (settings []Setting) {
	defaults := c.sharedDefaults()
	for i, d := range c.sharedDirectives() {
		s := d.setting()
		if s == defaults[i].setting() {
			s.Value = ""
		}
		settings = append(settings, s)
	}
	return settings
}

// FillInDefaults turns settings in the form of Shared into those of a CONFIG SET.
func (c *Config) FillInDefaults(settings []Setting) {
	for _, d := range c.sharedDefaults() {
		if i := slices.Index(settings, Setting{Name: d.setting().Name}); i >= 0 {
			settings[i] = d.setting()
		}
	}
}

// Divide sorts the settings of a CONFIG SET into the cluster's and the server's own.
// The cluster's get their current names.
func (c *Config) Divide(settings []Setting) (clusters, own []Setting) {
	directives := c.sharedDirectives()
	for _, s := range settings {
		if i := slices.IndexFunc(directives, func(d directive) bool { return d.answersTo(s.Name) }); i >= 0 {
			clusters = append(clusters, Setting{directives[i].setting().Name, s.Value})
		} else {
			own = append(own, s)
		}
	}
	return clusters, own
}

// Try returns the error of a CONFIG SET with a bad name or value. It changes nothing.
func (c *Config) Try(hasPeers bool, settings ...Setting) error {
	trial := *c
	trial.logLevel, trial.UseCertificates = nil, nil
	return trial.SetOn(hasPeers, settings...)
}

// Overrides reports whether a flag or standard input gave the setting, so that the
// configuration file has no say in it at the next start either.
func (c *Config) Overrides(name string) bool { return slices.Contains(c.overriding, name) }
