package config

import (
	"cmp"
	"strings"
)

// RedisFiles are the settings that say which of Redis's files a first start imports.
type RedisFiles struct {
	DBFilename, AppendDirName, AppendFilename string
	AppendOnly, AppendOnlyGiven               bool
	LoadTruncated                             bool
}

// RedisFiles returns those settings as they were given, or Redis's defaults.
func (c *Config) RedisFiles() RedisFiles {
	appendOnly, given := c.inert["appendonly"]
	return RedisFiles{
		DBFilename:      cmp.Or(c.inert["dbfilename"], "dump.rdb"),
		AppendDirName:   cmp.Or(c.inert["appenddirname"], "appendonlydir"),
		AppendFilename:  cmp.Or(c.inert["appendfilename"], "appendonly.aof"),
		AppendOnly:      strings.EqualFold(appendOnly, "yes"),
		AppendOnlyGiven: given,
		LoadTruncated:   !strings.EqualFold(c.inert["aof-load-truncated"], "no"),
	}
}
