package config

import "github.com/millrace/millrace/internal/system/memory"

// fitting is how a Config's defaults follow the memory budget.
type fitting struct {
	size      memory.Size
	dataLimit int64 // the default of maxmemory
	// pinned has a bit for each scaled limit that was set to its full default, which then stands.
	pinned uint
}

// A scaledLimit is one whose default is less under a small budget.
type scaledLimit struct {
	field *int
	fit   int64
}

func (c *Config) scaledLimits(size memory.Size) []scaledLimit {
	const trackedKeyBytes = 128
	capacity := size.Capacity()
	write := capacity / (memory.Copies + 1) &^ (MiB - 1)
	return []scaledLimit{
		{&c.CacheSize, int64(size / 32)},
		{&c.CheckpointSize, int64(size / 64)},
		{&c.MaxDeliverySize, int64(size / 64)},
		{&c.ProtoMaxBulkLen, write},
		{&c.MaxCommandSize, write},
		{&c.MaxWriteSize, write},
		{&c.MaxReplySize, capacity / 4 &^ (MiB - 1)},
		{&c.ClientQueryBufferLimit, capacity / 2 &^ (MiB - 1)},
		{&c.TrackingTableMaxKeys, capacity / 16 / trackedKeyBytes},
	}
}

// FitTo lowers each limit that no directive has set to its share of a memory budget.
func (c *Config) FitTo(size memory.Size) {
	if size == 0 {
		return
	}
	// The program and its buffers do not shrink with the budget, so data gets less than half of a small one.
	const indispensable = 80 * MiB
	c.fitting.size, c.fitting.dataLimit = size, int64(min(size/2, (size-indispensable)/3*2))
	defaults := Default().scaledLimits(size)
	for i, limit := range c.scaledLimits(size) {
		if *limit.field == *defaults[i].field && c.fitting.pinned&(1<<i) == 0 {
			*limit.field = int(min(int64(*limit.field), limit.fit))
		}
	}
}

// FittedTo returns the budget of FitTo.
func (c *Config) FittedTo() memory.Size { return c.fitting.size }

func (c *Config) scaledSize(field *int, low, high int) value {
	return c.scaled(field, size(field, low, high))
}

// scaled makes the value of a scaled limit note that it was set, where FitTo could not tell.
func (c *Config) scaled(field *int, v value) value {
	set := v.set
	v.set = func(words []string) error {
		err := set(words)
		defaults := Default().scaledLimits(0)
		for i, limit := range c.scaledLimits(0) {
			if err == nil && limit.field == field && *limit.field == *defaults[i].field {
				c.fitting.pinned |= 1 << i
			}
		}
		return err
	}
	return v
}

// DataLimit returns the bytes of data that memory may hold, or 0 for no limit.
func (c *Config) DataLimit() int64 {
	if c.MaxMemory > 0 {
		return c.MaxMemory
	}
	return c.fitting.dataLimit
}
