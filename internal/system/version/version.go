// Package version names this release and the Redis release that it follows.
package version

const (
	// Millrace is the version of this program. Between releases it ends in -dev.
	Millrace = "0.2.0-dev"

	// Redis is the version whose replies Millrace matches, and which it reports
	// to clients that choose features by version.
	Redis = "8.8.0"
)
