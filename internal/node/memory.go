package node

import (
	"cmp"
	"log/slog"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/system/memory"
	"github.com/millrace/millrace/internal/system/process"
)

// PlanMemory returns the budget of this process, and fits cfg's defaults to it.
func PlanMemory(cfg *config.Config, log *slog.Logger) (*memory.Budget, error) {
	return planMemory(cfg, process.MemoryLimit(), log)
}

// planMemory is given the memory of the container or machine, or 0 if that is unknown.
func planMemory(cfg *config.Config, available int64, log *slog.Logger) (*memory.Budget, error) {
	size := memory.Size(cmp.Or(cfg.MemoryBudget, available))
	if available > 0 && int64(size) > available {
		log.Warn("lowered memory-budget to the memory of the container or machine", "memory-budget", available)
		size = memory.Size(available)
	}
	if err := size.Check(); err != nil {
		return nil, err
	}
	cfg.FitTo(size)
	if safe := size.MostData(); cfg.MaxMemory > safe {
		log.Warn("maxmemory leaves too little for clients and checkpoints, so the server may be killed: lower it, or set it to 0",
			"maxmemory", cfg.MaxMemory, "safe", safe, "memory-budget", int64(size))
	}
	return memory.NewBudget(size), nil
}
