//go:build !linux

package bench

import "context"

func drivePlain(ctx context.Context, l *load) error { return driveGoroutines(ctx, l) }
