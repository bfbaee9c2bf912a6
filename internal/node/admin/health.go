package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/millrace/millrace/internal/replica"
)

// probe answers 200 if the loop is turning and check finds nothing wrong.
func (s *Server) probe(check func(context.Context, Condition) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		condition, err := s.backend.Condition(ctx)
		if err == nil {
			err = check(ctx, condition)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (s *Server) checkReady(ctx context.Context, c Condition) error {
	switch {
	case c.Stopping:
		return errors.New("stopping")
	case c.Busy:
		return errors.New("busy with a script")
	case c.Unreadable:
		return errors.New("catching up")
	case c.Role != replica.Leader && c.Leader == "":
		return errors.New("no leader is known")
	}
	select {
	case s.checks <- struct{}{}:
		defer func() { <-s.checks }()
		return s.backend.CheckService(ctx)
	case <-ctx.Done():
		return errors.New("an earlier check has not ended")
	}
}

func checkLeader(_ context.Context, c Condition) error {
	if c.Role != replica.Leader || c.HandingOver || c.Stopping {
		return errors.New("not the leader")
	}
	return nil
}
