#!/bin/sh
# Builds Millrace and runs an empty, ephemeral server on port 6379. Arguments go to
# the server. The "build your own Redis" tester calls this script by its name.
set -eu

root=$(cd "$(dirname "$0")" && pwd)
CGO_ENABLED=0 go build -C "$root" -buildvcs=false -o millrace ./cmd/millrace

# exec, so that the caller's SIGTERM reaches the server.
exec "$root/millrace" --ephemeral "$@"
